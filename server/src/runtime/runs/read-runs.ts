import { create, toBinary } from '@bufbuild/protobuf';
import {
  type GetRunRequest,
  type GetRunResponse,
  GetRunResponseSchema,
  type ListRunsRequest,
  type ListRunsResponse,
  ListRunsResponseSchema,
  RunSchema,
  RunState,
  WaitReason,
} from '#proto';
import { SESSION_ID } from '../../loop/ids.js';
import { Timeline } from '../../loop/timeline.js';
import { scanEntries } from '../../store/entries.js';
import { listRuns as queryRuns } from '../../store/runs.js';
import type { Drivers } from '../drivers.js';
import type { Caller, Node } from '../node.js';
import { checkEnum } from '../requests/check-fields.js';
import { checkPageToken, pageSizeOf, positionAfter, withinBytes } from '../requests/paging.js';
import { locateRun, withRun } from './locate-run.js';

/** A page ends with the step in which it reaches this many items. */
const TIMELINE_PAGE = 500;

export function getRun(drivers: Drivers, caller: Caller, request: GetRunRequest): Promise<GetRunResponse> {
  return withRun(drivers, caller, request.runId, async (driver, turn) => {
    await driver.sync();
    const { log, node } = driver;
    const { run, firstSeq, lastSeq: last = log.state.head } = await locateRun(driver, turn);
    if (!request.timeline) return create(GetRunResponseSchema, { run });
    const token = checkPageToken(request.pageToken, /^\d{1,9}$/);
    const timeline = new Timeline(turn);
    let nextPageToken = '';
    for await (const { seq, entry } of scanEntries(node.database, log.key, {
      first: Number(token ?? firstSeq),
      last,
    })) {
      const { step, items } = timeline;
      timeline.read(entry);
      if (step === 0 || timeline.step === step || items.length < TIMELINE_PAGE) continue;
      nextPageToken = String(seq);
      break;
    }
    // The entry between two pages is read by both, and each keeps its own steps.
    const items = timeline.items.filter(({ step }) => (!token || step > 0) && (!nextPageToken || step < timeline.step));
    return create(GetRunResponseSchema, { run, timeline: items, nextPageToken });
  });
}

export async function listRuns(
  { database }: Node,
  { tenant }: Caller,
  request: ListRunsRequest,
): Promise<ListRunsResponse> {
  checkEnum(RunState, request.state, 'state');
  checkEnum(WaitReason, request.waitingFor, 'waiting_for');
  const before = positionAfter(request.pageToken);
  if (request.sessionId && !SESSION_ID.test(request.sessionId)) return create(ListRunsResponseSchema);
  const size = pageSizeOf(request.pageSize);
  const rows = await queryRuns(database, {
    tenant,
    sessionId: request.sessionId || undefined,
    state: request.state || undefined,
    waitingFor: request.waitingFor || undefined,
    before,
    limit: size + 1,
  });
  const page = withinBytes(rows.slice(0, size), ({ run }) => toBinary(RunSchema, run).length);
  const nextPageToken = page.length < rows.length ? page.at(-1)?.position : '';
  return create(ListRunsResponseSchema, { runs: page.map(({ run }) => run), nextPageToken });
}
