import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, inject, onTestFinished, test } from 'vitest';
import { DatabaseLink } from '../../test/cluster/rig/database-link.js';
import { hasPostgres } from '../../test/support/databases.js';
import { createDatabase, sql } from '../../test/support/postgres.js';
import { migrate } from './migrate.js';
import { renewLease } from './nodes.js';
import { openPostgres } from './postgres.js';

const server = inject('postgresUrl') as string;

function open(url: string) {
  const database = openPostgres({ url });
  onTestFinished(() => database.close());
  return database;
}

/** The URL of a new database that has been altered so. */
async function altered(change: string) {
  const url = await createDatabase(server);
  await sql(server, `alter database ${new URL(url).pathname.slice(1)} ${change}`);
  return url;
}

describe.skipIf(!hasPostgres)('a Postgres that is set up otherwise', () => {
  test('is refused if its encoding cannot hold every text', async () => {
    const name = `latin_${Date.now()}`;
    await sql(server, `create database ${name} encoding 'LATIN1' template template0`);
    await expect(migrate(open(new URL(name, server).href))).rejects.toThrow('server_encoding is LATIN1');
  });

  test('is refused if its times would be read as null', async () => {
    const database = open(await altered("set DateStyle = 'German'"));
    expect(await database.query('select now()')).toEqual([{ now: null }]);
    await expect(migrate(database)).rejects.toThrow('DateStyle is German');
  });

  test('lets nodes migrate at once, whatever its default isolation', async () => {
    const url = await altered("set default_transaction_isolation = 'repeatable read'");
    await expect(Promise.all([migrate(open(url)), migrate(open(url)), migrate(open(url))])).resolves.toHaveLength(3);
  });

  test('is unavailable while it turns connections away', async () => {
    const urls = [
      await altered('allow_connections false'),
      new URL('being_restored', server).href,
      Object.assign(new URL(server), { username: 'rotated' }).href,
    ];
    for (const url of urls) await expect(open(url).query('select 1')).rejects.toMatchObject({ code: 'unavailable' });
  });

  test('is left no waiting connection by a lease renewal that gives up', async () => {
    const url = await createDatabase(server);
    const database = open(url);
    const renew = (through) => renewLease(through, 'node', 5000, []);
    await migrate(database);
    await database.transaction(async (stuck) => {
      await renew(stuck);
      await expect(renew(database.reserved)).rejects.toMatchObject({ code: 'unavailable' });
      const waiting = "select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
      await expect.poll(() => sql(url, waiting), { timeout: 6000 }).toEqual([]);
    });
  });

  test('is waited for, however slow a statement is, and not once its connection has died', async () => {
    // One database each, since a slow statement excuses every wait beside it.
    const link = new DatabaseLink();
    const [slow, cutOff] = [open(await createDatabase(server)), open(await link.to(await createDatabase(server)))];
    await Promise.all([1, 2, 3].map(() => cutOff.query('select 1')));
    link.silence();
    const [slept, lost] = await Promise.allSettled([slow.query('select pg_sleep(4)'), cutOff.query('select 1')]);
    expect(slept.status).toBe('fulfilled');
    expect(lost).toMatchObject({
      reason: { code: 'unavailable', cause: { message: expect.stringContaining('terminated') } },
    });
    // As a retry does, it lets the pool hear that the other two were dropped.
    await sleep(10);
    await expect(cutOff.query('select 1')).resolves.toHaveLength(1);
  });

  test('is not blamed for a value that cannot be sent', async () => {
    await expect(open(server).query('select $1::json', [{ n: 1n }])).rejects.toThrow(TypeError);
  });
});
