import { closeSync, existsSync, fsyncSync, mkdirSync, openSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { PGlite } from '@electric-sql/pglite';
import { NodeFS } from '@electric-sql/pglite/nodefs';
import { tryLock } from 'fs-native-extensions';
import { ConfigError } from '#client';
import { Refusal } from '../errors.js';
import type { Database, Queryable } from './database.js';

/** PGlite starts with `-F`, and its fdatasync does nothing. */
const START_PARAMS = [
  ...PGlite.defaultStartParams.filter((param) => param !== '-F'),
  ...['fsync=on', 'wal_sync_method=fsync'].flatMap((setting) => ['-c', setting]),
];

const VACUUM_MS = 60_000;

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
    if (!existsSync(folder)) await initialise(home, folder);
    return wrap(await PGlite.create({ fs: new SyncingFS(folder), startParams: START_PARAMS }), lock);
  } catch (error) {
    closeSync(lock);
    throw error;
  }
}

/** Builds the folder aside, so that a crash during the first start leaves no half of a database. */
async function initialise(home: string, folder: string): Promise<void> {
  const draft = `${folder}.new`;
  rmSync(draft, { recursive: true, force: true });
  mkdirSync(draft, { mode: 0o700 });
  await (await PGlite.create(draft)).close();
  for (const path of readdirSync(draft, { recursive: true, encoding: 'utf8' })) syncPath(join(draft, path));
  syncPath(draft);
  renameSync(draft, folder);
  syncPath(home);
}

function syncPath(path: string): void {
  // Windows cannot open a folder, nor flush a file that is open only for reading.
  if (process.platform === 'win32') return;
  const descriptor = openSync(path, 'r');
  fsyncSync(descriptor);
  closeSync(descriptor);
}

interface EmscriptenNodeFS {
  realPath(node: unknown): string;
  stream_ops: { fsync?(stream: { nfd?: number; node: unknown }): number };
}

/** Emscripten's Node file system ignores fsync. This one performs it, from recovery on. */
class SyncingFS extends NodeFS {
  override async init(...args: Parameters<NodeFS['init']>): ReturnType<NodeFS['init']> {
    const { emscriptenOpts } = await super.init(...args);
    const addFsync = (module: unknown): void => {
      const { NODEFS } = module as { NODEFS: EmscriptenNodeFS };
      NODEFS.stream_ops.fsync = ({ nfd, node }) => {
        if (nfd === undefined) syncPath(NODEFS.realPath(node));
        else fsyncSync(nfd);
        return 0;
      };
    };
    return { emscriptenOpts: { ...emscriptenOpts, preRun: [addFsync, ...(emscriptenOpts.preRun ?? [])] } };
  }
}

function wrap(postgres: PGlite, lock: number): Database {
  const closing = new AbortController();
  const queryable = (target: Pick<PGlite, 'query'>): Queryable => ({
    async query<Row>(sql: string, params?: unknown[]) {
      if (closing.signal.aborted) throw new Refusal('unavailable', 'The database is closed');
      return (await target.query<Row>(sql, params)).rows;
    },
  });
  // There is no autovacuum, and every step leaves a dead version of its session's row.
  const vacuum = setInterval(() => void postgres.exec('vacuum analyze').catch(() => {}), VACUUM_MS).unref();
  return {
    ...queryable(postgres),
    shared: false,
    reserved: queryable(postgres),
    closed: closing.signal,
    transaction: (work) =>
      postgres.transaction((inner) =>
        work({ ...queryable(inner), script: async (sql) => void (await inner.exec(sql)) }),
      ),
    listen() {},
    async close() {
      closing.abort();
      clearInterval(vacuum);
      // Queued behind whatever is in flight.
      await postgres.exec('checkpoint');
      await postgres.close();
      closeSync(lock);
    },
  };
}
