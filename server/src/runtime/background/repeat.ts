import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { isUnavailable } from '../../store/database.js';

export interface Chore {
  readonly name: string;
  /** The pause after each pass. */
  pauseMs(): number;
  run(): Promise<void>;
}

/** Runs a chore until `signal` fires. A failed pass is logged, unless it is an outage, which the lease reports. */
export async function repeat(chore: Chore, logger: Logger, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    await chore.run().catch((error) => {
      if (!isUnavailable(error) && !signal.aborted) logger.error({ err: error }, `${chore.name} failed`);
    });
    await sleep(chore.pauseMs(), undefined, { signal }).catch(() => {});
  }
}
