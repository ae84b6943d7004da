import { randomUUID } from 'node:crypto';
import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { timestampFromDate } from '@bufbuild/protobuf/wkt';
import {
  type GetScheduleRequest,
  type GetScheduleResponseSchema,
  type ListSchedulesRequest,
  type ListSchedulesResponseSchema,
  type Occurrence,
  OccurrenceSchema,
  type Schedule,
  ScheduleSchema,
  type TriggerScheduleRequest,
} from '#proto';
import { quote, Refusal } from '../errors.js';
import { NAME } from '../names.js';
import type { Drivers } from '../runtime/drivers.js';
import { checkIdLength } from '../runtime/requests/check-fields.js';
import { nameAfter, pageSizeOf, positionAfter, tokenAfter, withinBytes } from '../runtime/requests/paging.js';
import { shortHash } from '../runtime/sessions/session-ids.js';
import type { Database } from '../store/database.js';
import { findTriggered, listOccurrences, type OccurrenceRow } from '../store/occurrences.js';
import * as store from '../store/schedules.js';
import { planSchedule } from './plan.js';
import { startOccurrence } from './start-occurrence.js';
import { Timetable } from './timetable.js';

const NEXT_TIMES = 5;
/** More than all of a schedule's fields but its input. */
const ROW_BYTES = 1024;

/** What callers and the config do to schedules. */
export class Schedules {
  private readonly database: Database;

  /** Without `configured`, this node has no opinion on the schedules that other nodes' configs made. */
  constructor(
    private readonly drivers: Drivers,
    private readonly configured?: readonly store.PlannedSchedule[],
  ) {
    this.database = drivers.node.database;
  }

  /** Makes the configured schedules in the database those of this node. It deletes none: this config may be an old one. */
  async applyConfig(): Promise<void> {
    if (!this.configured) return;
    await store.putSchedules(this.database, this.configured, true);
    await store.pauseConfiguredExcept(this.database, this.configured);
  }

  async put(tenant: string, schedule: Schedule | undefined): Promise<Schedule> {
    if (!schedule) throw new Refusal('invalid_request', 'schedule is required');
    const { catalog, limits } = this.drivers.node;
    const planned = planSchedule({ ...schedule, tenant }, catalog.agents, limits);
    const [row] = await store.putSchedules(this.database, [planned], false);
    if (!row) throw fromConfig(schedule.name);
    return scheduleOf(row);
  }

  async get(tenant: string, request: GetScheduleRequest): Promise<MessageInitShape<typeof GetScheduleResponseSchema>> {
    const before = positionAfter(request.pageToken);
    const size = pageSizeOf(request.pageSize);
    const row = await this.find(tenant, request.name);
    const rows = await listOccurrences(this.database, row.key, before, size + 1);
    return {
      schedule: scheduleOf(row),
      history: rows.slice(0, size).map(occurrenceOf),
      nextPageToken: rows.length > size ? rows[size - 1]?.position : '',
    };
  }

  async list(
    tenant: string,
    { pageSize, pageToken }: ListSchedulesRequest,
  ): Promise<MessageInitShape<typeof ListSchedulesResponseSchema>> {
    const size = pageSizeOf(pageSize);
    const rows = await store.listSchedules(this.database, tenant, nameAfter(pageToken), size + 1);
    const page = withinBytes(rows.slice(0, size), ({ input }) => Buffer.byteLength(input) + ROW_BYTES);
    return {
      schedules: page.map(scheduleOf),
      nextPageToken: rows.length > page.length ? tokenAfter(page.at(-1)?.name) : '',
    };
  }

  async delete(tenant: string, name: string): Promise<void> {
    if (this.configured?.some((other) => other.tenant === tenant && other.name === name)) throw fromConfig(name);
    if (NAME.test(name)) await store.deleteSchedule(this.database, tenant, name);
  }

  async trigger(tenant: string, { name, requestId }: TriggerScheduleRequest): Promise<Occurrence> {
    checkIdLength(requestId, 'request_id');
    const requestKey = shortHash(requestId || randomUUID());
    const row = await this.find(tenant, name);
    const recorded = (): Promise<OccurrenceRow | undefined> => findTriggered(this.database, row.key, requestKey);
    if (!(await recorded())) await startOccurrence(this.drivers, row, { dueAt: new Date(), requestKey });
    const occurrence = await recorded();
    if (!occurrence) throw notFound(name);
    return occurrenceOf(occurrence);
  }

  private async find(tenant: string, name: string): Promise<store.ScheduleRow> {
    const row = NAME.test(name) ? await store.findSchedule(this.database, tenant, name) : undefined;
    if (!row) throw notFound(name);
    return row;
  }
}

function scheduleOf(row: store.ScheduleRow): Schedule {
  const times = row.paused ? [] : Timetable.of(row).list(new Date(), NEXT_TIMES);
  return create(ScheduleSchema, { ...row, nextTimes: times.map(timestampFromDate) });
}

const occurrenceOf = ({ dueAt, requestKey, ...row }: OccurrenceRow): Occurrence =>
  create(OccurrenceSchema, { ...row, dueAt: timestampFromDate(dueAt), triggered: Boolean(requestKey) });

const notFound = (name: string): Refusal => new Refusal('schedule_not_found', `There is no schedule ${quote(name)}`);

const fromConfig = (name: string): Refusal =>
  new Refusal(
    'schedule_configured',
    `The schedule ${quote(name)} is in the config, so it can only be paused or resumed`,
  );
