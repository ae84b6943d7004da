import type { Wait } from '../loop/decide.js';
import type { Draft } from '../loop/draft.js';
import { callsOf, hasOwnerWork, type SessionState } from '../loop/state.js';
import type { Driver } from './driver.js';

/** Who has a session, or when it next needs someone. */
export interface Custody {
  readonly epoch: number;
  readonly owner?: string;
  readonly wakeAtMs?: number;
}

/** A shorter wait is cheaper on a timer than through the database. */
const SHORT_WAIT_MS = 2000;

/** Without work in its owner's memory a session may move, and it moves to where its caller is. */
export function mayDrive({ holding, log, audience }: Driver, state: SessionState): boolean {
  if (holding || log.owner === undefined) return true;
  return !hasOwnerWork(state) && state.run !== undefined && (state.run.aborting || audience.serves(state.run));
}

/** For a draft of inputs only: the owner keeps the session, and without one it is due at once. */
export function custodyAfterInputs({ log: { owner } }: Driver, { state, records, atMs }: Draft): Custody | undefined {
  return records.length > 0 ? { epoch: state.epoch, owner, wakeAtMs: owner ? undefined : atMs } : undefined;
}

/** For a draft that ran the loop. Returns nothing if there is nothing to commit. */
export function custodyAfterDriving(driver: Driver, draft: Draft, wait: Wait, takenOver: boolean): Custody | undefined {
  const { log, node, holding } = driver;
  const { state, records, atMs } = draft;
  const overdue = !node.draining && log.wakeAtMs !== undefined && log.wakeAtMs <= atMs;
  if (records.length === 0 && !holding && !takenOver && !overdue) return undefined;
  const epoch = holding ? state.epoch : state.epoch + 1;
  if (!hasOwnerWork(state) && !worthHolding(driver, draft, wait)) return { epoch, wakeAtMs: wait.untilMs };
  return holding && records.length === 0 ? undefined : { epoch, owner: node.id };
}

function worthHolding({ node, audience }: Driver, { state: { run }, atMs }: Draft, { untilMs }: Wait): boolean {
  if (untilMs === undefined || node.draining) return false;
  if (untilMs - atMs < SHORT_WAIT_MS) return true;
  return run !== undefined && callsOf(run).length > 0 && audience.serves(run);
}
