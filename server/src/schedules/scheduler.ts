import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { OccurrenceOutcome } from '#proto';
import { type ErrorCode, Refusal } from '../errors.js';
import type { Chore } from '../runtime/background/repeat.js';
import type { Drivers } from '../runtime/drivers.js';
import { isUnavailable } from '../store/database.js';
import { type OccurrenceRow, recordOccurrences } from '../store/occurrences.js';
import { type DueSchedule, findDueSchedules } from '../store/schedules.js';
import { startOccurrence } from './start-occurrence.js';
import { Timetable } from './timetable.js';

const POLL_MS = 500;
const RETRY_MS = 1000;
const BATCH = 128;
/** Each start holds a connection for its transaction. */
const STARTS_AT_ONCE = 4;
const MOST_MISSED = 100;

/** These can pass: a server is restarting, or this node's config is older than another's. */
const TRANSIENT: readonly ErrorCode[] = ['adapter_unavailable', 'tools_unavailable', 'overloaded', 'unknown_agent'];

/** Fires what is due. Every node runs one, and the schedule's revision settles their races. */
export class Scheduler implements Chore {
  readonly name = 'Firing schedules';
  /** The agents whose schedules are being fired. One that is slow to start holds up only its own. */
  private readonly busy = new Set<string>();
  private readonly outages = new Map<string, { readonly sinceMs: number; readonly lastMs: number }>();
  private wakeAtMs = 0;

  constructor(private readonly drivers: Drivers) {}

  pauseMs(): number {
    return Math.min(Math.max(this.wakeAtMs - Date.now(), 1), POLL_MS);
  }

  async run(): Promise<void> {
    const { node } = this.drivers;
    this.wakeAtMs = Date.now() + POLL_MS;
    if (node.draining) return;
    const soon = await findDueSchedules(node.database, new Date(this.wakeAtMs), [...this.busy], BATCH);
    const now = new Date();
    const due = soon.filter(({ nextAt }) => nextAt <= now);
    const agents = [...new Set(due.map(({ agent }) => agent))];
    const fired = agents.map((agent) => this.fireAll(agent, due));
    if (fired.length > 0) await Promise.race([Promise.all(fired), sleep(POLL_MS, undefined, { ref: false })]);
    this.wakeAtMs = soon[0]?.nextAt.getTime() ?? this.wakeAtMs;
  }

  private async fireAll(agent: string, due: readonly DueSchedule[]): Promise<void> {
    const { node } = this.drivers;
    const own = due.filter((schedule) => schedule.agent === agent);
    // Nodes that read the same batch begin at different places in it.
    own.push(...own.splice(0, Math.floor(Math.random() * own.length)));
    this.busy.add(agent);
    const fire = (schedule: DueSchedule): Promise<boolean> =>
      this.fire(schedule).catch((err) => {
        if (!isUnavailable(err) && !node.draining)
          node.logger.error({ err, schedule: schedule.name }, 'A schedule failed');
        return false;
      });
    const settled = await pMap(own, fire, { concurrency: STARTS_AT_ONCE });
    if (settled.includes(false)) await sleep(RETRY_MS, undefined, { ref: false });
    this.busy.delete(agent);
  }

  /** False if the schedule is left due, to be tried again. */
  private async fire(schedule: DueSchedule): Promise<boolean> {
    const { database, limits, logger, draining } = this.drivers.node;
    if (draining) return true;
    const timetable = Timetable.of(schedule);
    const dueAt = timetable.latest(schedule.nextAt, new Date());
    const missed = missedBefore(dueAt, schedule.nextAt, timetable);
    const advance = { fromRevision: schedule.revision, nextAt: timetable.after(dueAt) };
    const skip = async (outcome: OccurrenceOutcome, detail: string): Promise<true> => {
      const occurrences = [...missed, { dueAt, outcome, detail }];
      await recordOccurrences(database, {
        scheduleKey: schedule.key,
        occurrences,
        advance,
        keep: limits.scheduleHistory,
      });
      return true;
    };

    if (schedule.running) return skip(OccurrenceOutcome.SKIPPED_OVERLAP, 'An earlier run had not ended');
    try {
      await startOccurrence(this.drivers, schedule, { dueAt, missed, advance });
      this.outages.delete(outageOf(schedule));
      return true;
    } catch (error) {
      if (!(error instanceof Refusal) || isUnavailable(error)) throw error;
      if (TRANSIENT.includes(error.code) && this.worthRetrying(outageOf(schedule))) return false;
      logger.warn({ schedule: schedule.name, code: error.code }, `A scheduled run was refused: ${error.message}`);
      return skip(OccurrenceOutcome.FAILED, `${error.code}: ${error.message}`);
    }
  }

  private worthRetrying(name: string): boolean {
    const { scheduleRetryMs } = this.drivers.node.timing;
    const nowMs = Date.now();
    const outage = this.outages.get(name);
    // A refusal long after the last one begins a new outage.
    const sinceMs = outage && nowMs - outage.lastMs < scheduleRetryMs + 60_000 ? outage.sinceMs : nowMs;
    this.outages.set(name, { sinceMs, lastMs: nowMs });
    return nowMs - sinceMs < scheduleRetryMs;
  }
}

/** One tenant's limit is no reason to give up on another's schedules. */
const outageOf = ({ agent, tenant }: DueSchedule): string => `${agent} ${tenant}`;

function missedBefore(dueAt: Date, first: Date, timetable: Timetable): OccurrenceRow[] {
  if (first >= dueAt) return [];
  const times = [first, ...timetable.list(first, MOST_MISSED, new Date(dueAt.getTime() - 1))];
  return times.slice(0, MOST_MISSED).map((time, i) => ({
    dueAt: time,
    outcome: OccurrenceOutcome.SKIPPED_MISSED,
    detail:
      i === MOST_MISSED - 1 && times.length > MOST_MISSED
        ? `No node started it in time, nor any other before ${dueAt.toISOString()}`
        : 'No node started it in time',
  }));
}
