import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Session } from '#client';
import { anthropic } from '../../src/index.js';
import { databases, freshDatabase, hasPostgres, scratchFolder } from '../support/databases.js';
import { startHost } from '../support/host.js';
import { startServer } from '../support/process.js';
import { API_KEY, startProvider } from '../support/provider.js';
import { conversation, prompts, withDatabase } from './support.js';

const client = new URL('../../../dist/client-ts/src/node.js', import.meta.url).href;

/** Has one turn in a process of its own, then kills that and the server. Resolves to the session's id. */
async function startAndKill(env: Record<string, string>, options = {}) {
  const server = await startServer({ env });
  onTestFinished(() => server.stop());
  const program = `
    import { createSession } from ${JSON.stringify(client)};
    const chat = await createSession({ model: 'scripted', ...JSON.parse(process.argv[1]) });
    await chat.send(['Remember 42', { data: new Uint8Array([1, 2, 3]), mediaType: 'image/png' }]);
    process.stdout.write(chat.id);
    setInterval(() => {}, 1000);`;
  const args = ['--input-type=module', '-e', program, JSON.stringify({ ...server.connection, ...options })];
  const caller = spawn(process.execPath, args, { env: {}, stdio: ['ignore', 'pipe', 'inherit'] });
  const [id] = await once(caller.stdout, 'data');
  caller.kill('SIGKILL');
  await Promise.all([once(caller, 'close'), server.stop('SIGKILL')]);
  return String(id);
}

/** Goes on with a real adapter, so that the attachment must be there too. */
async function expectToContinue(id: string, env: Record<string, string>, options = {}) {
  const provider = await startProvider();
  onTestFinished(provider.close);
  const server = await startServer({ env: { ...env, ...provider.env } });
  onTestFinished(() => server.stop());
  const chat = await Session.resume(id, { ...server.connection, model: 'claude-sonnet-4-6', ...options });
  expect(await chat.send('What was it?')).toMatchObject({ stopReason: 'end_turn', runId: `${id}.2` });
  expect(provider.requests[0].body.messages).toMatchObject([
    { role: 'user', content: [{ text: 'Remember 42' }, { source: { data: 'AQID' } }] },
    { role: 'assistant', content: [{ text: 'Remember 42' }] },
    { role: 'user', content: [{ text: 'What was it?' }] },
  ]);
}

describe.for(databases)('on $database', ({ database, missing }) => {
  test.skipIf(missing)('a session goes on after both its caller and its server were killed', async () => {
    const env = await freshDatabase(database);
    await expectToContinue(await startAndKill(env), env);
  });
});

test.skipIf(!hasPostgres)('a session goes on from its snapshot alone, from embedded to an empty Postgres', async () => {
  const checkpointDir = scratchFolder();
  const id = await startAndKill(await freshDatabase('embedded'), { checkpointDir });
  await expectToContinue(id, await freshDatabase('postgres'), { checkpointDir });
});

test('1,000 turns stay inside a window of 2,000 tokens, and all of them are kept', async () => {
  const tokensIn = (raw: string) => Math.ceil(raw.length / 4);
  const provider = await startProvider(({ raw }) => ({
    text: 'Noted, with thanks.',
    usage: { inputTokens: tokensIn(raw), outputTokens: 5 },
  }));
  onTestFinished(provider.close);
  const small = anthropic({ model: 'claude-sonnet-4-6', apiKey: API_KEY, baseUrl: provider.url, maxInputTokens: 2000 });
  const host = await startHost({ models: { small } });
  onTestFinished(host.close);
  const said = Array.from({ length: 1000 }, (_, i) => `Turn ${i}. ${'More words. '.repeat(i % 40)}`);
  const chat = await conversation({ ...host.connection, model: 'small' }, ...said);
  expect(Math.max(...provider.requests.map(({ raw }) => tokensIn(raw)))).toBeLessThan(2000);
  expect(await prompts(chat)).toEqual(said);
  await host.close();
  const [{ loaded }] = await withDatabase(host.storage, (database) =>
    database.query('select head - base as loaded from fenceline.sessions'),
  );
  expect(loaded, 'entries that a load folds').toBeLessThan(200);
});
