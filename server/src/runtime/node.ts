import type { Logger } from 'pino';
import { Refusal } from '../errors.js';
import type { Limits } from '../limits.js';
import type { Appender } from '../store/append.js';
import type { Database } from '../store/database.js';
import type { Observer } from '../telemetry/observer.js';
import type { Timing } from '../timing.js';
import type { Peers } from './background/peers.js';
import type { Catalog } from './catalog/catalog.js';
import type { Load } from './load.js';

/** What all the sessions on one server process share. */
export interface Node {
  /** Fresh on every boot. */
  readonly id: string;
  readonly database: Database;
  readonly appender: Appender;
  readonly catalog: Catalog;
  readonly peers: Peers;
  readonly limits: Limits;
  readonly timing: Timing;
  readonly load: Load;
  readonly logger: Logger;
  readonly observer: Observer;
  /** A session's committed head, from a query that all runs share and that outlasts an outage. */
  readHead(sessionKey: string): Promise<number | undefined>;
  /** Where remote adapters reach ModelContextService. */
  publicUrl: string;
  draining: boolean;
}

export const stopping = (): Refusal => new Refusal('unavailable', 'This node is stopping');

/** Who is calling. */
export interface Caller {
  readonly tenant: string;
  readonly tokenId: string;
  /** Fires when the connection that asked for a stream is gone. */
  readonly left?: AbortSignal;
  /** Set for a token that reaches one session only, and so only that session's artifacts. */
  readonly session?: { readonly key: string };
}
