export const exitCodes = {
  success: 0,
  failure: 1,
  usage: 2,
  /** The run ended, but not with `end_turn`. */
  stopped: 3,
  /** The run goes on waiting for an approval. */
  waiting: 4,
  interrupted: 130,
  brokenPipe: 141,
} as const;

export class UsageError extends Error {}
