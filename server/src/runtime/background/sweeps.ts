import { expireArtifacts, findIdleSessions } from '../../store/removal.js';
import type { Drivers } from '../drivers.js';
import { deleteSession } from '../sessions/delete-session.js';
import type { Chore } from './repeat.js';

const DAY_MS = 24 * 60 * 60 * 1000;
const SWEEP_PAUSE_MS = 10 * 60 * 1000;
const SWEEP_BATCH = 100;

/** Removes the artifacts that were put a day ago and that no session uses. */
export const sweepArtifacts = ({ node }: Drivers): Chore =>
  sweep('Removing unused artifacts', () => expireArtifacts(node.database, DAY_MS, SWEEP_BATCH));

/** Deletes the sessions that have had no run in progress, and no write, for `days`. */
export const enforceRetention = (drivers: Drivers, days: number): Chore =>
  sweep('Deleting idle sessions', async () => {
    const idle = await findIdleSessions(drivers.node.database, days * DAY_MS, SWEEP_BATCH);
    for (const { tenant, id } of idle) await deleteSession(drivers, tenant, id, days * DAY_MS);
    return idle.length;
  });

/** Works through a backlog a batch at a time, then rests. */
function sweep(name: string, batch: () => Promise<number>): Chore {
  let backlog = false;
  return {
    name,
    pauseMs: () => (backlog ? 10 : SWEEP_PAUSE_MS),
    async run() {
      backlog = false;
      backlog = (await batch()) === SWEEP_BATCH;
    },
  };
}
