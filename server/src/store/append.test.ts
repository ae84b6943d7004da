import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { create } from '@bufbuild/protobuf';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { EntrySchema } from '#log';
import { databases, freshDatabase } from '../../test/support/databases.js';
import { Refusal } from '../errors.js';
import { type Append, Appender } from './append.js';
import type { Database } from './database.js';
import { openEmbedded } from './embedded.js';
import { readEntries } from './entries.js';
import { migrate } from './migrate.js';
import { openPostgres } from './postgres.js';

const entry = (epoch = 1) => create(EntrySchema, { writeId: Math.random(), epoch, base: 1 });

function creation(change: Partial<Append> = {}): Append {
  const session = { key: randomUUID(), tenant: 'test', id: randomUUID(), agent: '', turns: 0 };
  return { ...session, head: 0, epoch: 0, entry: entry(), runs: [], artifacts: [], queuedArtifacts: [], ...change };
}

describe.for(databases)('appending on $database', ({ database: kind, missing }) => {
  describe.skipIf(missing)('with a guard', () => {
    let database: Database;
    beforeAll(async () => {
      const env = await freshDatabase(kind);
      const url = env.FENCELINE_DATABASE_URL;
      database = url ? openPostgres({ url }) : await openEmbedded(env.FENCELINE_HOME);
      await migrate(database);
    });
    afterAll(() => database.close());

    /** An appender whose queries go through `intercept`. */
    const watched = (intercept) =>
      new Appender({ ...database, query: (sql, params) => intercept(() => database.query(sql, params)) });
    const countEntries = async ({ key }) => (await readEntries(database, key, { first: 1, last: 99 })).length;

    test('only the expected head and epoch pass, and only one of two rivals', async () => {
      const appender = new Appender(database);
      const first = creation();
      expect(await appender.commit(first)).toBe(true);
      const next = (head, epoch) => appender.commit({ ...first, head, epoch, entry: entry(2) });
      expect([await next(0, 0), await next(2, 1), await next(1, 0)]).toEqual([false, false, false]);
      expect((await Promise.all([next(1, 1), next(1, 1)])).sort()).toEqual([false, true]);
      expect(await countEntries(first)).toBe(2);
    });

    test('appends from one turn share one statement', async () => {
      let statements = 0;
      const appender = watched((query) => {
        statements++;
        return query();
      });
      const passed = await Promise.all(Array.from({ length: 50 }, () => appender.commit(creation())));
      expect({ passed: passed.filter(Boolean).length, statements }).toEqual({ passed: 50, statements: 1 });
    });

    test('one bad row fails only its own session', async () => {
      const appender = new Appender(database);
      const appends = [creation(), creation({ agent: '\0' }), creation()];
      const results = await Promise.allSettled(appends.map((append) => appender.commit(append)));
      expect(results.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
      expect(await Promise.all(appends.map(countEntries))).toEqual([1, 0, 1]);
    });

    test('a commit whose reply was lost is recognised, and is no proof of a present epoch', async () => {
      let replies = 0;
      const appender = watched(async (query) => {
        const rows = await query();
        if (replies++ === 0) throw new Refusal('unavailable', 'The reply was lost');
        return rows;
      });
      const append = creation();
      expect(await appender.commit(append)).toBe(true);
      expect(appender.hasJustCommitted(append.entry)).toBe(false);
      expect(await countEntries(append)).toBe(1);
    });

    test.each([
      ['the immediates of its own turn', true, () => nextTurn()],
      ['the next turn', false, () => nextTurn().then(() => nextTurn())],
      ['a stall', false, () => vi.advanceTimersByTime(20)],
    ])('after %s, that a commit counts as a fence is %s', async (_, counts, wait) => {
      vi.useFakeTimers({ toFake: ['performance'] });
      onTestFinished(() => void vi.useRealTimers());
      const appender = new Appender(database);
      const append = creation();
      await appender.commit(append);
      await wait();
      expect(appender.hasJustCommitted(append.entry)).toBe(counts);
    });

    test('a database from a newer server is refused', async () => {
      await database.query("insert into fenceline.migrations (name) values ('999-future.sql')");
      await expect(migrate(database)).rejects.toMatchObject({ code: 'newer_schema' });
    });
  });
});
