import type { Run } from '#proto';
import { describeRun } from '../../loop/describe.js';
import { parseRunId, runIdOf } from '../../loop/ids.js';
import { findRun } from '../../store/runs.js';
import type { Driver } from '../driver.js';
import type { Drivers } from '../drivers.js';
import type { Caller } from '../node.js';
import { runNotFound } from '../session-log.js';

export interface LocatedRun {
  readonly run: Run;
  readonly firstSeq: number;
  /** Set once it has finished. */
  readonly lastSeq?: number;
}

/** Lends the driver of the session that a run's id names. */
export async function withRun<T>(
  drivers: Drivers,
  { tenant }: Caller,
  runId: string,
  work: (driver: Driver, turn: number) => Promise<T>,
): Promise<T> {
  const address = parseRunId(runId);
  if (!address) throw runNotFound(runId);
  return drivers.use(tenant, address.sessionId, (driver) => work(driver, address.turn));
}

/** A run as of the driver's view. */
export async function locateRun({ log, node }: Driver, turn: number): Promise<LocatedRun> {
  const live = describeRun(log.state, log.id, turn);
  if (live) return live;
  const row = turn <= log.state.turns ? await findRun(node.database, log.tenant, log.id, turn) : undefined;
  if (!row?.lastSeq || row.sessionKey !== log.key) throw runNotFound(runIdOf(log.id, turn));
  return { run: row.run, firstSeq: row.firstSeq, lastSeq: row.lastSeq };
}
