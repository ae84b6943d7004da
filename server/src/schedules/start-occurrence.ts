import { create } from '@bufbuild/protobuf';
import { OccurrenceOutcome, RunAgentRequestSchema } from '#proto';
import { runIdOf } from '../loop/ids.js';
import type { Drivers } from '../runtime/drivers.js';
import { startRun } from '../runtime/runs/start-run.js';
import { type Append, appendWithin } from '../store/append.js';
import { isNewTrigger, type OccurrenceRow, type Recording, recordOccurrences } from '../store/occurrences.js';
import type { ScheduleRow } from '../store/schedules.js';

export interface Start extends Pick<OccurrenceRow, 'dueAt' | 'requestKey'>, Pick<Recording, 'advance'> {
  /** Recorded before it. */
  readonly missed?: readonly OccurrenceRow[];
}

const OVERTAKEN = new Error('The schedule changed');

/**
 * Creates a run and records its occurrence in one transaction, so neither exists without the other. Does neither
 * if another node or caller got there first. Throws what the run is refused with.
 */
export async function startOccurrence(drivers: Drivers, schedule: ScheduleRow, start: Start): Promise<void> {
  const { database, limits, load } = drivers.node;
  const { key: scheduleKey, tenant, name, agent, input } = schedule;
  const { dueAt, requestKey, advance, missed = [] } = start;

  async function commit(append: Append): Promise<boolean> {
    const started = { dueAt, requestKey, outcome: OccurrenceOutcome.STARTED, runId: runIdOf(append.id, 1) };
    const occurrences = [...missed, started];
    const recording = { scheduleKey, occurrences, advance, sessionKey: append.key, keep: limits.scheduleHistory };
    const committed = await database.transaction(async (transaction) => {
      if (requestKey && !(await isNewTrigger(transaction, scheduleKey, requestKey))) return false;
      if (!(await recordOccurrences(transaction, recording))) return false;
      if (await appendWithin(transaction, append)) return true;
      throw new Error(`The new session ${append.id} exists already`);
    });
    if (!committed) throw OVERTAKEN;
    return true;
  }

  const request = create(RunAgentRequestSchema, { agent, prompt: input, metadata: { schedule: name } });
  const caller = { tenant, tokenId: `schedule:${name}` };
  load.admitRun(tenant, drivers);
  try {
    (await load.opening(tenant, 1, () => startRun(drivers, caller, request, commit))).close();
  } catch (error) {
    if (error !== OVERTAKEN) throw error;
  }
}
