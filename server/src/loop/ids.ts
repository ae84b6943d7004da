export const SESSION_ID = /^[A-Za-z0-9_-]{1,128}$/;

/** A run's id names its session, so any node can route a call without a query. */
export const runIdOf = (sessionId: string, turn: number): string => `${sessionId}.${turn}`;

export interface RunAddress {
  readonly sessionId: string;
  readonly turn: number;
}

export function parseRunId(runId: string): RunAddress | undefined {
  const [, sessionId, turn] = /^([A-Za-z0-9_-]{1,128})\.([1-9]\d{0,8})$/.exec(runId) ?? [];
  return sessionId ? { sessionId, turn: Number(turn) } : undefined;
}
