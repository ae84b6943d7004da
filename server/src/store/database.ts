import { setTimeout as sleep } from 'node:timers/promises';
import { Refusal } from '../errors.js';

export interface Queryable {
  /** One statement. Fails with the `unavailable` refusal if it is worth asking again. */
  query<Row>(sql: string, params?: unknown[]): Promise<Row[]>;
}

export interface Transaction extends Queryable {
  /** Several statements, without parameters. */
  script(sql: string): Promise<void>;
}

/** Postgres, over the network or embedded. Nothing relies on the state of a connection. */
export interface Database extends Queryable {
  /** Whether other nodes can use it too. */
  readonly shared: boolean;
  /** A connection that no other query waits for or holds up. */
  readonly reserved: Queryable;
  /** Aborted by `close`. */
  readonly closed: AbortSignal;
  transaction<T>(work: (transaction: Transaction) => Promise<T>): Promise<T>;
  /** Best effort: notifications can be missed. */
  listen(channels: readonly string[], onMessage: (payload: string) => void): void;
  close(): Promise<void>;
}

export const databaseUnavailable = (cause?: unknown): Refusal =>
  new Refusal('unavailable', 'The database is unavailable', {}, { cause });

export const isUnavailable = (error: unknown): boolean => error instanceof Refusal && error.code === 'unavailable';

const MAX_PAUSE_MS = 500;

/** Waits out an outage. Only for work that is harmless to repeat. */
export async function untilAvailable<T>(database: Database, work: (repeated: boolean) => Promise<T>): Promise<T> {
  for (let failures = 0; ; failures++) {
    try {
      return await work(failures > 0);
    } catch (error) {
      if (!isUnavailable(error) || database.closed.aborted) throw error;
      await sleep(Math.min(10 * 2 ** failures, MAX_PAUSE_MS));
    }
  }
}
