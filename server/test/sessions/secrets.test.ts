import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Session } from '#client';
import { scratchFolder } from '../support/databases.js';
import { startHost } from '../support/host.js';
import { startProvider } from '../support/provider.js';
import { conversation, everythingIn, refusal, withDatabase } from './support.js';

test('no key or token reaches the database or a snapshot, even from a provider that repeats it', async () => {
  const provider = await startProvider();
  onTestFinished(provider.close);
  const env = {
    ANTHROPIC_BASE_URL: provider.url,
    OPENAI_BASE_URL: provider.openaiUrl,
    OPENAI_API_KEY: 'SECRET-of-server',
  };
  const host = await startHost({ env, token: 'SECRET-token-0123456789' });
  onTestFinished(host.close);
  const checkpointDir = scratchFolder();
  const own = { ...host.connection, checkpointDir, provider: { name: 'anthropic', apiKey: 'SECRET-of-caller' } };
  const repeatKey = ({ headers }) => ({
    error: 'unauthorized',
    errorMessage: `Bad key ${headers.authorization}`,
  });

  const { id } = await conversation({ ...own, model: 'claude-sonnet-4-6' }, 'Plain words');
  // The server has no key of its own for this model, so the import needs the caller's too.
  await host.clients.sessions.deleteSession({ sessionId: id });
  const keyless = Session.resume(id, { ...host.connection, checkpointDir });
  expect(await refusal(keyless)).toMatchObject({ code: 'provider_key_missing' });
  for (const options of [own, { ...host.connection, checkpointDir, model: 'gpt-6-sol' }]) {
    provider.reply(repeatKey);
    const chat = await Session.resume(id, options);
    expect((await refusal(chat.send('Fail'))).message).toContain('Bad key');
  }
  const keys = provider.requests.map(({ headers }) => headers.authorization);
  expect(keys).toEqual(['Bearer SECRET-of-caller', 'Bearer SECRET-of-caller', 'Bearer SECRET-of-server']);
  await host.close();

  const snapshot = readFileSync(join(checkpointDir, `${id}.jsonl`), 'utf8');
  for (const stored of [snapshot, await withDatabase(host.storage, everythingIn)]) {
    expect(stored).toContain('Plain words');
    expect(stored).not.toContain('SECRET');
    expect(stored).not.toContain(provider.url);
  }
});
