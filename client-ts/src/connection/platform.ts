import type { Transport } from '@connectrpc/connect';
import type { AgentOptions } from '../agent.js';
import type { Connection } from './connection.js';
import type { Link } from './link.js';

export interface Address {
  /** Without a trailing slash. */
  readonly url: string;
  readonly token?: string;
}

/** What differs between Node and a browser. */
export interface Platform {
  /** Fills in the parts of the address that the caller left out. */
  locate(given: Partial<Address>): Partial<Address>;
  transport(url: string): Transport;
  /** What to try when a first connection fails. */
  readonly connectAdvice: string;
  /** The fast path, which hands to `plain` whatever it cannot carry. */
  exchange?(address: Address, plain: Link): Link;
  checkpoints?(checkpointDir: string): Checkpoints;
}

/** A folder of snapshots. */
export interface Checkpoints {
  /** Makes the folder. */
  prepare(): Promise<void>;
  of(sessionId: string, connection: Connection, options: AgentOptions<unknown>): Checkpoint;
}

/** One session's snapshot. */
export interface Checkpoint {
  /** Adds the turns that have finished since it was last saved. */
  save(): Promise<void>;
  /** Like `save`, but first gives the session to a server that lacks it. */
  resume(): Promise<void>;
  remove(): Promise<void>;
}

/** Set once, by the entry point, so that the rest of the client imports neither platform. */
export let platform: Platform;

export function setPlatform(chosen: Platform): void {
  platform = chosen;
}
