import { spawn } from 'node:child_process';
import { chmodSync, existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { vi } from 'vitest';
import { hasPostgres } from '../../support/databases.js';
import { reservePort } from '../../support/ports.js';
import { sql, unprivileged } from '../../support/postgres.js';

const pgbouncerBin = ['/usr/sbin', ...(process.env.PATH ?? '').split(':')]
  .map((folder) => join(folder, 'pgbouncer'))
  .find(existsSync);

/** In CI a missing one fails the tests, instead of skipping them. */
export const lacksPgBouncer = !hasPostgres || !(pgbouncerBin || process.env.CI);

/** PgBouncer in transaction mode, in front of the database at `url`. */
export async function startPgBouncer(url: string) {
  if (!pgbouncerBin) throw new Error('PgBouncer is not installed');
  const pooled = new URL(url);
  const port = await reservePort();
  const folder = mkdtempSync(join(tmpdir(), 'fenceline-pgbouncer-'));
  chmodSync(folder, 0o755);
  // Few connections, taken in turn and wiped after each use, so that any reliance on their state shows.
  const settings = `[databases]
* = host=127.0.0.1 port=${pooled.port} user=${pooled.username}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
server_reset_query_always = 1
server_login_retry = 1
`;
  writeFileSync(join(folder, 'pgbouncer.ini'), settings);
  const child = spawn(pgbouncerBin, ['pgbouncer.ini'], { ...unprivileged, cwd: folder, stdio: 'ignore' });
  pooled.port = String(port);
  await vi.waitFor(() => sql(pooled.href, 'select 1'), 30_000);
  return {
    url: pooled.href,
    stop() {
      child.kill('SIGKILL');
      rmSync(folder, { recursive: true });
    },
  };
}
