/** WRITE_FIXTURES=1 first writes the fixtures of the current formats. It needs Postgres. */
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { importSession, Session } from '#client';
import { header } from '../../../client-ts/src/snapshot-lines.js';
import { LOG_FORMAT } from '../../src/store/append.js';
import { freshDatabase } from '../support/databases.js';
import { startHost, type TestHost } from '../support/host.js';
import { hasArtifact, withDatabase } from './support.js';
import { folder, models, tools, writeFixtures } from './write-fixtures.js';

if (process.env.WRITE_FIXTURES) await writeFixtures();

const named = (prefix: string) => readdirSync(folder).filter((name) => name.startsWith(prefix));

async function expectToContinue(host: TestHost, id: string) {
  const chat = await Session.resume(id, { ...host.connection, params: { script: [{ echo: 'history' }] } });
  const [prompt] = await chat.messages({ turn: 3 });
  expect(await hasArtifact(host, prompt.parts[1].ref)).toBe(true);
  expect(await chat.messages({ turn: 1 })).toMatchObject(Array(2).fill({ text: 'One. '.repeat(400) }));
  const seen = JSON.parse((await chat.send('And now?')).text);
  expect(seen[0]).toEqual({ role: 'note', text: expect.stringContaining('A summary') });
  expect(seen.slice(-3).map(({ text }) => text)).toEqual(['5', '5', 'And now?']);
  expect(prompt.text).toBe('Grüße 😀');
}

test('the current formats have fixtures', () => {
  const current = [`database-${LOG_FORMAT}.sql`, `snapshot-${header.version}.jsonl`];
  expect(readdirSync(folder)).toEqual(expect.arrayContaining(current));
});

test.for(named('snapshot'))('%s opens, and takes another turn', async (name) => {
  const host = await startHost({ models });
  onTestFinished(host.close);
  await expectToContinue(host, (await importSession(join(folder, name), host.connection)).id);
});

test.for(named('database'))('%s opens, takes another turn, and finishes its waiting run', async (name) => {
  const storage = await freshDatabase();
  const dump = readFileSync(join(folder, name), 'utf8');
  await withDatabase(storage, (database) => database.transaction(({ script }) => script(dump)));
  const host = await startHost({ storage, models });
  onTestFinished(host.close);
  const [fork, source] = (await host.clients.sessions.listSessions({})).sessions;
  await expectToContinue(host, source.id);
  const waiting = await Session.resume(fork.id, { ...host.connection, tools, permission: () => ({ approved: true }) });
  expect(await waiting.attach(fork.activeRunId)).toMatchObject({ text: '5', stopReason: 'end_turn' });
});
