import { closeSync, existsSync, mkdirSync, openSync } from 'node:fs';
import { join } from 'node:path';
import type { PGlite } from '@electric-sql/pglite';
import { tryLock } from 'fs-native-extensions';
import { ConfigError } from '#client';
import { Refusal } from '../errors.js';
import { type Database, databaseUnavailable, type Queryable } from './database.js';
import { type Instance, initialise, start } from './pglite.js';
import { keepUp } from './upkeep.js';

const UPKEEP_MS = 10_000;
/** Starting is slow and stalls the process, so one that fails is not repeated at once. */
const RESTART_PAUSE_MS = 2000;
/** A full or failing disk. */
const TRANSIENT_STATE = /^(53100|58030)$/;

/** Postgres inside this process, in `home`. Only one process can have it open. */
export async function openEmbedded(home: string): Promise<Database> {
  mkdirSync(home, { recursive: true, mode: 0o700 });
  // The kernel holds this lock, so it ends with the process and survives a freeze.
  const lock = openSync(join(home, 'database.lock'), 'a');
  try {
    if (!tryLock(lock)) {
      const advice = 'Stop it, set FENCELINE_HOME to another folder, or share Postgres with FENCELINE_DATABASE_URL';
      throw new ConfigError('database_locked', `Another server is using the embedded database in ${home}. ${advice}.`);
    }
    const folder = join(home, 'database');
    if (!existsSync(folder)) await initialise(folder);
    return wrap(await start(folder), folder, lock);
  } catch (error) {
    closeSync(lock);
    throw error;
  }
}

function wrap(first: Instance, folder: string, lock: number): Database {
  const closing = new AbortController();
  let instance = first;
  let restart: Promise<void> | undefined;

  /** Recovers from the log, as Postgres does after a crash. */
  async function replace(): Promise<void> {
    await instance.postgres.fs?.closeFs().catch(() => {});
    try {
      instance = await start(folder);
      restart = undefined;
    } catch (cause) {
      setTimeout(() => {
        restart = undefined;
      }, RESTART_PAUSE_MS).unref();
      throw databaseUnavailable(cause);
    }
  }

  async function live(): Promise<Instance> {
    if (instance.crashed && !closing.signal.aborted) {
      restart ??= replace();
      await restart;
    }
    return instance;
  }

  const queryable = (used: Instance, target: Pick<PGlite, 'query'>): Queryable => ({
    async query<Row>(sql: string, params?: unknown[]) {
      if (closing.signal.aborted) throw new Refusal('unavailable', 'The database is closed');
      return (await target.query<Row>(sql, params).catch((error) => classify(error, used))).rows;
    },
  });

  const direct: Queryable = {
    query: (sql, params) => live().then((used) => queryable(used, used.postgres).query(sql, params)),
  };
  const upkeep = setInterval(() => void keepUp(direct).catch(() => {}), UPKEEP_MS).unref();
  return {
    ...direct,
    shared: false,
    reserved: direct,
    closed: closing.signal,
    async transaction(work) {
      const used = await live();
      return used.postgres
        .transaction((inner) =>
          work({ ...queryable(used, inner), script: async (sql) => void (await inner.exec(sql)) }),
        )
        .catch((error) => classify(error, used));
    },
    listen() {},
    async close() {
      closing.abort();
      clearInterval(upkeep);
      await restart?.catch(() => {});
      // Queued behind whatever is in flight. If it fails, the next start recovers.
      await instance.postgres.exec('checkpoint').catch(() => {});
      await (instance.crashed ? instance.postgres.fs?.closeFs().catch(() => {}) : instance.postgres.close());
      closeSync(lock);
    },
  };
}

function classify(error: Error & { code?: string }, { crashed }: Instance): never {
  throw crashed || TRANSIENT_STATE.test(error.code ?? '') ? databaseUnavailable(error) : error;
}
