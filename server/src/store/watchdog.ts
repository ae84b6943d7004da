import type { Socket } from 'node:net';
import type pg from 'pg';
import type { Queryable } from './database.js';

const CHECK_MS = 1000;
/** One check can miss a statement that has only just left a pooler's queue. */
const STRIKES = 2;

/** Whether Postgres is running a statement that could be ours. One that hides its activity is trusted to be. */
const STILL_RUNNING = `select from pg_stat_activity
  where datname = current_database() and usename = session_user and (coalesce(state, 'disabled') = 'disabled'
    or state = 'active' and query_start > now() - $1 * interval '1 ms'
      and least(xact_start, query_start) < now() - interval '${CHECK_MS / 2} ms')`;

interface Wait {
  readonly sinceMs: number;
  bytesRead?: number;
  strikes: number;
}

const socketOf = (client: pg.PoolClient): Socket => client.connection.stream as Socket;

/**
 * Drops a connection that has died without closing, as after a failover or when a firewall forgets it. A short
 * timeout would also fail slow statements, so this asks Postgres, through `witness`, whether the answer is coming.
 */
export class Watchdog {
  private readonly waits = new Map<pg.PoolClient, Wait>();
  private readonly idle = new Set<pg.PoolClient>();
  private readonly timer = setTimeout(() => void this.check().finally(() => this.timer.refresh()), CHECK_MS).unref();

  constructor(
    pool: pg.Pool,
    private readonly witness: Queryable,
  ) {
    const forget = (client: pg.PoolClient): boolean => this.idle.delete(client);
    pool.on('release', (_, client) => this.idle.add(client));
    pool.on('acquire', forget).on('remove', forget);
  }

  watch<T>(client: pg.PoolClient, answer: Promise<T>): Promise<T> {
    this.waits.set(client, { sinceMs: performance.now(), strikes: 0 });
    return answer.finally(() => this.waits.delete(client));
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  private async check(): Promise<void> {
    const waits = [...this.waits];
    const [oldest] = this.waits.values();
    const lost = oldest?.bytesRead !== undefined && !(await this.mayBeRunning(oldest));
    for (const [client, wait] of waits) {
      const { bytesRead } = socketOf(client);
      wait.strikes = lost && wait.bytesRead === bytesRead ? wait.strikes + 1 : 0;
      wait.bytesRead = bytesRead;
      if (wait.strikes < STRIKES || this.waits.get(client) !== wait) continue;
      // The idle ones have probably died with it, and each would stall a retry.
      for (const dead of [client, ...this.idle]) socketOf(dead).destroy();
    }
  }

  private mayBeRunning({ sinceMs }: Wait): Promise<boolean> {
    // The question itself can take a while to arrive.
    const windowMs = performance.now() - sinceMs + 5 * CHECK_MS;
    return this.witness.query(STILL_RUNNING, [windowMs]).then(
      (rows) => rows.length > 0,
      () => true,
    );
  }
}
