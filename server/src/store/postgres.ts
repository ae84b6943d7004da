import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { type Database, databaseUnavailable, type Queryable, type Transaction } from './database.js';
import { Watchdog } from './watchdog.js';

export interface PostgresOptions {
  readonly url: string;
  /** A direct connection for notifications, when `url` is a transaction pooler. */
  readonly listenUrl?: string;
}

const POOL_SIZE = 10;
const CONNECT_TIMEOUT_MS = 10_000;
const QUERY_TIMEOUT_MS = 60_000;
/** Well inside a lease, so that a dead connection is replaced before the lease runs out. */
const RESERVED_TIMEOUT_MS = 1500;
const RELISTEN_MS = 1000;

/** Connection, login, rollback, resource and operator errors, and a primary that turned read-only. */
const TRANSIENT_STATE = /^(08|28|40|53|57|58|25006|25P03|55P03)/;

/** The store's transactions lock and then read, which a database's default of a fixed snapshot would defeat. */
const BEGIN = 'begin isolation level read committed';

export function openPostgres({ url, listenUrl = url }: PostgresOptions): Database {
  const closing = new AbortController();
  const pool = newPool(url, POOL_SIZE, QUERY_TIMEOUT_MS);
  const reservedPool = newPool(url, 1, RESERVED_TIMEOUT_MS);
  const reserved: Queryable = { query: (sql, params) => rowsOf(reservedPool.query(sql, params)) };
  const watchdog = new Watchdog(pool, reserved);
  let listener: pg.Client | undefined;

  async function withConnection<T>(work: (connection: Transaction) => Promise<T>): Promise<T> {
    const client = await pool.connect().catch(classify);
    const query: Queryable['query'] = (sql, params) => rowsOf(watchdog.watch(client, client.query(sql, params)));
    try {
      const result = await work({ query, script: async (sql) => void (await query(sql)) });
      client.release();
      return result;
    } catch (error) {
      // Dropping the connection rolls back, whatever state it is in.
      client.release(true);
      throw error;
    }
  }

  async function keepListening(channels: readonly string[], onMessage: (payload: string) => void): Promise<void> {
    while (!closing.signal.aborted) {
      const client = new pg.Client(connection(listenUrl, QUERY_TIMEOUT_MS));
      listener = client;
      const lost = new Promise((resolve) => client.on('error', resolve).on('end', () => resolve(undefined)));
      client.on('notification', ({ payload }) => onMessage(payload ?? ''));
      try {
        await client.connect();
        await client.query(channels.map((channel) => `listen ${pg.escapeIdentifier(channel)}`).join(';'));
        await lost;
      } catch {
        // Polling covers the gap.
      }
      void client.end();
      await sleep(RELISTEN_MS, undefined, { ref: false });
    }
  }

  return {
    shared: true,
    reserved,
    closed: closing.signal,
    query: (sql, params) => withConnection(({ query }) => query(sql, params)),
    transaction: (work) =>
      withConnection(async (transaction) => {
        // A frozen node must not hold locks for long.
        await transaction.script(`${BEGIN}; set local idle_in_transaction_session_timeout = '10s'`);
        const result = await work(transaction);
        await transaction.script('commit');
        return result;
      }),
    listen: (channels, onMessage) => void keepListening(channels, onMessage),
    async close() {
      closing.abort();
      void listener?.end();
      await Promise.all([pool.end(), reservedPool.end()]);
      watchdog.stop();
    },
  };
}

const connection = (connectionString: string, timeoutMs: number): pg.ClientConfig => ({
  connectionString,
  application_name: 'fenceline',
  keepAlive: true,
  keepAliveInitialDelayMillis: 10_000,
  connectionTimeoutMillis: Math.min(timeoutMs, CONNECT_TIMEOUT_MS),
  query_timeout: timeoutMs,
});

function newPool(url: string, max: number, timeoutMs: number): pg.Pool {
  // A broken connection fails its query, or leaves the pool; an unheard event would end the process.
  const ignore = (): void => {};
  return new pg.Pool({ ...connection(url, timeoutMs), max, idleTimeoutMillis: 60_000 })
    .on('error', ignore)
    .on('connect', (client) => client.on('error', ignore));
}

const rowsOf = <Row>(answer: Promise<pg.QueryResult>): Promise<Row[]> => answer.then(({ rows }) => rows, classify);

/** Whether the same statement would fail again. A fatal error is about the connection, not the statement. */
function isFinal(error: unknown): boolean {
  if (error instanceof pg.DatabaseError) return error.severity !== 'FATAL' && !TRANSIENT_STATE.test(error.code ?? '08');
  // pg throws these for a value that it cannot encode.
  return error instanceof TypeError || error instanceof RangeError;
}

function classify(cause: unknown): never {
  throw isFinal(cause) ? cause : databaseUnavailable(cause);
}
