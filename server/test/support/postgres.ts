import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { reservePort } from './ports.js';

const DEBIAN = '/usr/lib/postgresql';
const candidates = [
  process.env.PG_BIN ?? '',
  ...(existsSync(DEBIAN) ? readdirSync(DEBIAN).map((version) => join(DEBIAN, version, 'bin')) : []),
  ...(process.env.PATH ?? '').split(':'),
];

/** The folder of Postgres's server programs, if this machine has them. */
export const postgresBin = candidates.find((folder) => folder && existsSync(join(folder, 'initdb')));

/** Postgres refuses to run as root. */
export const unprivileged = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;

/** Runs one statement on a connection of its own. */
export async function sql(url: string, text: string, params?: unknown[]) {
  const client = new pg.Client(url).on('error', () => {});
  await client.connect();
  try {
    return (await client.query(text, params)).rows;
  } finally {
    await client.end();
  }
}

/** Makes an empty database on the server at `url`, and returns its URL. */
export async function createDatabase(url: string) {
  const name = `test_${randomBytes(6).toString('hex')}`;
  await sql(url, `create database ${name}`);
  return new URL(name, url).href;
}

/** A private Postgres on loopback. `settings` are `name=value` pairs. */
export async function startPostgres(settings: string[] = []) {
  if (!postgresBin) throw new Error('Postgres is not installed; set PG_BIN');
  const bin = postgresBin;
  const folder = mkdtempSync(join(tmpdir(), 'fenceline-postgres-'));
  if (unprivileged) chownSync(folder, unprivileged.uid, unprivileged.gid);
  const options = { ...unprivileged, cwd: folder };
  execFileSync(
    join(bin, 'initdb'),
    ['-D', folder, '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--locale=C', '-N'],
    options,
  );
  const port = await reservePort();
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  const all = [
    `port=${port}`,
    'listen_addresses=127.0.0.1',
    'unix_socket_directories=',
    'max_connections=400',
    ...settings,
  ];
  let server: ChildProcess;
  const running = () => server.exitCode === null && server.signalCode === null;

  async function start() {
    server = spawn(join(bin, 'postgres'), ['-D', folder, ...all.flatMap((setting) => ['-c', setting])], {
      ...options,
      stdio: 'ignore',
    });
    while (!(await sql(url, 'select 1').catch(() => false))) {
      if (!running()) throw new Error('Postgres did not start');
      await sleep(25);
    }
  }

  /** SIGINT is a clean stop, and SIGQUIT a crash that needs recovery. */
  async function stop(signal: 'SIGINT' | 'SIGQUIT' = 'SIGINT') {
    if (running() && server.kill(signal)) await once(server, 'exit');
  }

  await start();
  return {
    url,
    port,
    pid: () => server.pid,
    start,
    stop,
    async remove() {
      await stop('SIGQUIT');
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
