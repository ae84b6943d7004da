/** PGlite, with what it lacks to hold data that matters. */
import { execFile } from 'node:child_process';
import { closeSync, fsyncSync, mkdirSync, mkdtempSync, openSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { PGlite, types } from '@electric-sql/pglite';
import { NodeFS } from '@electric-sql/pglite/nodefs';

/** PGlite starts with `-F`, and its fdatasync does nothing. Sampling less keeps `analyze` short on a large table. */
const START_PARAMS = [
  ...PGlite.defaultStartParams.filter((param) => param !== '-F'),
  ...['fsync=on', 'wal_sync_method=fsync', 'default_statistics_target=10'].flatMap((setting) => ['-c', setting]),
];

/** PGlite's own take a string or a call per byte, which stalls the process for many seconds on a large artifact. */
const BYTES = {
  serializers: { [types.BYTEA]: (bytes: Uint8Array) => `\\x${Buffer.from(bytes).toString('hex')}` },
  parsers: { [types.BYTEA]: (text: string) => Buffer.from(text.slice(2), 'hex') },
};

/** For a process of its own, since this one would never give back the 300 MB that it takes. */
const INITDB = `const [, pglite, folder] = process.argv;
  require(pglite).PGlite.create(folder).then((postgres) => postgres.close()).then(() => process.exit(0))`;

/** The status with which Postgres unwinds after an ordinary error. */
const LONGJMP = 100;
/** As Emscripten numbers it. */
const EIO = 29;

export interface Instance {
  readonly postgres: PGlite;
  /** Postgres has died, as it does when it cannot write its log. Every statement then fails. */
  readonly crashed: boolean;
}

/** Starts Postgres on a folder, recovering it if need be. */
export async function start(folder: string): Promise<Instance> {
  const fs = new SyncingFS(folder);
  const postgres = new PGlite({ fs, startParams: START_PARAMS, ...BYTES });
  await postgres.waitReady.catch(async (error) => {
    await fs.closeFs().catch(() => {});
    throw error;
  });
  return watchForCrash(postgres);
}

/** PGlite swallows a crash, and then spins for ever on the next statement. */
function watchForCrash(postgres: PGlite): Instance {
  const instance = { postgres, crashed: false };
  const { Module } = postgres;
  const step = Module._PostgresMainLoopOnce;
  Module._PostgresMainLoopOnce = () => {
    try {
      step();
    } catch (error) {
      instance.crashed ||= (error as { status?: number }).status !== LONGJMP;
      throw error;
    }
  };
  const exchange = postgres.execProtocolRawSync.bind(postgres);
  postgres.execProtocolRawSync = (message) => {
    const reply = instance.crashed ? undefined : exchange(message);
    if (reply && !instance.crashed) return reply;
    throw new Error('The embedded database crashed; its disk may be full or failing');
  };
  return instance;
}

/** Builds the folder aside, so that a crash during the first start leaves no half of a database. */
export async function initialise(folder: string): Promise<void> {
  const drafts = `${folder}.new`;
  rmSync(drafts, { recursive: true, force: true, maxRetries: 10 });
  mkdirSync(drafts, { mode: 0o700 });
  // A new name each time, because the child of a server that was killed may still be writing to the last.
  const draft = mkdtempSync(join(drafts, 'draft-'));
  const pglite = createRequire(import.meta.url).resolve('@electric-sql/pglite');
  await promisify(execFile)(process.execPath, ['--eval', INITDB, pglite, draft], { env: {} });
  for (const path of readdirSync(draft, { recursive: true, encoding: 'utf8' })) syncPath(join(draft, path));
  syncPath(draft);
  renameSync(draft, folder);
  rmSync(drafts, { recursive: true, force: true, maxRetries: 10 });
  syncPath(dirname(folder));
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
        try {
          if (nfd === undefined) syncPath(NODEFS.realPath(node));
          else fsyncSync(nfd);
          return 0;
        } catch {
          return EIO;
        }
      };
    };
    return { emscriptenOpts: { ...emscriptenOpts, preRun: [addFsync, ...(emscriptenOpts.preRun ?? [])] } };
  }
}
