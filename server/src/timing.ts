export const defaultTiming = {
  /** How long a node may go without renewing before its runs are taken over. */
  leaseMs: 5000,
  /** The longest that a healthy stream stays silent. */
  heartbeatMs: 5000,
  /** How long a model may be silent before its first content, and then after it. */
  firstContentMs: 600_000,
  idleMs: 600_000,
  /** How long a stopping node waits for its model calls and host tools. */
  drainMs: 25_000,
  /** How long an MCP server may take to start, or to list its tools. */
  mcpConnectMs: 30_000,
  /** How long a due schedule waits for an adapter, an MCP server or an agent that is missing. */
  scheduleRetryMs: 60_000,
  /** How long a request message may take to arrive. */
  requestMs: 120_000,
  /** How long a connection may move no bytes. Longer than proxies keep theirs, so that they close first. */
  idleConnectionMs: 120_000,
};

export type Timing = Readonly<typeof defaultTiming>;

/** Node fires a longer timer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;
