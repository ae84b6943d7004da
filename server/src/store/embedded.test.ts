import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { afterAll, afterEach, expect, test, vi } from 'vitest';
import { freshDatabase } from '../../test/support/databases.js';
import { untilAvailable } from './database.js';
import { openEmbedded } from './embedded.js';
import { keepUp } from './upkeep.js';

const database = await openEmbedded((await freshDatabase('embedded')).FENCELINE_HOME);
await database.query('create table notes (id integer primary key, body bytea)');
afterAll(() => database.close());

const put = (id, body = Buffer.from('note')) =>
  database.query('insert into notes values ($1, $2) on conflict do nothing', [id, body]);

function breakDisk(call: 'writeSync' | 'fsyncSync', code: string) {
  const real = fs[call];
  vi.spyOn(fs, call).mockImplementation((descriptor, ...rest) => {
    if (fs.fstatSync(descriptor).isFile()) throw Object.assign(new Error(code), { code });
    return real(descriptor, ...rest);
  });
  syncBuiltinESMExports();
}

function mendDisk() {
  vi.restoreAllMocks();
  syncBuiltinESMExports();
}
afterEach(mendDisk);

test('every byte comes back', async () => {
  const body = Buffer.from(Array.from({ length: 258 }, (_, i) => i)).subarray(1, 257);
  await put(0, body);
  expect(await database.query('select body from notes where id = 0')).toEqual([{ body }]);
});

test('upkeep vacuums only what has changed, and bounds the log', async () => {
  const statements = async () => {
    const query = vi.fn(database.query);
    await database.query('select pg_stat_force_next_flush()');
    await keepUp({ query }, 1_000_000);
    return query.mock.calls.map(([sql]) => sql).filter((sql) => !sql.startsWith('select'));
  };
  await statements();
  await database.query('create table many as select generate_series(1, 30000)');
  expect(await statements()).toEqual(['vacuum analyze many', 'checkpoint']);
  expect(await statements()).toEqual([]);
});

test.for([
  { id: 10, call: 'writeSync', code: 'ENOSPC' },
  { id: 20, call: 'fsyncSync', code: 'EIO' },
] as const)('$code in $call is an outage that loses nothing', async ({ id, call, code }) => {
  await put(id);
  breakDisk(call, code);
  await expect(put(id + 1)).rejects.toMatchObject({ code: 'unavailable' });
  // It cannot recover yet either.
  if (code === 'ENOSPC') await expect(put(id + 1)).rejects.toMatchObject({ code: 'unavailable' });
  mendDisk();
  await untilAvailable(database, () => put(id + 1));
  expect(await database.query('select id from notes where id >= $1 order by id', [id])).toEqual([
    { id },
    { id: id + 1 },
  ]);
});
