import { describe, expect, test } from 'vitest';
import { reservePort } from '../../server/test/support/ports.js';
import { openAdapterSuite } from '../src/adapter/suite.js';
import { ADAPTER_TOKEN, startProbeAdapter } from './support/probe-adapter.js';
import { problems, runSuite } from './support/run.js';

async function check(fault, globs, options) {
  const port = await reservePort();
  const adapter = await startProbeAdapter(`http://127.0.0.1:${port}`, fault);
  try {
    const suite = await openAdapterSuite({ url: new URL(adapter.url), token: ADAPTER_TOKEN, host: '127.0.0.1', port });
    return await runSuite(suite, globs, options);
  } finally {
    await adapter.close();
  }
}

test('a sound adapter passes every case, with none skipped', async () => {
  const results = await check();
  expect(problems(results)).toEqual([]);
  expect(results.filter(({ status }) => status !== 'passed')).toEqual([]);
});

describe.concurrent('a broken adapter is caught by the case for its rule', () => {
  test.each([
    ['queues-after-the-fence', 'fence/after-any-queue', 'fence-last', /queued, lost their epoch/],
    ['ignores-cancel', 'cancel/closes-the-connection', 'cancel', /the wait/, { timeoutMs: 3000 }],
    ['never-fences', 'fence/before-send', 'fence-before-send', /before the fence passed/],
    ['does-not-await-the-fence', 'fence/before-send', 'fence-before-send', /before the fence passed/],
    ['ignores-a-refused-fence', 'fence/refused', 'fence-refused', /requests to the provider/],
    ['fences-before-reading', 'fence/after-reading-attachments', 'fence-last', /requests to the provider/],
    ['gives-up-on-unavailable', 'fence/unavailable-is-asked-again', 'fence-unavailable', /the chunks/],
    ['retries-inside', 'attempt/no-retry', 'one-attempt', /requests to the provider/],
    ['follows-redirects', 'attempt/no-redirect', 'one-attempt', /requests to the provider/],
    ['throws-instead-of-rejecting', 'rejection/rate-limited', 'rejection-classes', /the stream/],
    ['one-rejection-class', 'rejection/prompt-too-long', 'rejection-classes', /the reason/],
    ['retry-after-in-seconds', 'rejection/retry-after', 'rejection-classes', /the rejection/],
    ['leaks-the-key', 'rejection/holds-no-key', 'adapter-secrets', /the message/],
    ['completes-a-cut-reply', 'unknown/body-ends-early', 'lost-reply', /the stream/],
    ['hides-truncation', 'reply/finish/truncated', 'reply-finish', /the finish reason/],
    ['trims-deltas', 'reply/text', 'reply-shape', /the joined deltas/],
    ['reprints-tool-input', 'reply/tool-input-is-verbatim', 'reply-tool-calls', /the tool call/],
    ['counts-cached-input', 'reply/usage-excludes-cached-tokens', 'reply-usage', /the usage/],
    ['drops-system-prompt', 'prompt/is-sent-whole', 'prompt-forwarded', /for the system/],
    ['reads-one-piece', 'attachment/is-read-and-sent', 'prompt-attachments', /the request/],
    ['names-before-put', 'opaque/put-before-name', 'put-before-name', /before Put returned/],
    ['forgets-signatures', 'opaque/is-replayed', 'opaque-replay', /the next request/],
    ['stops-when-the-host-dies', 'lookup/after-the-host-died', 'outlive-the-host', /connection after|lookup status/],
    ['denies-what-it-sent', 'lookup/while-running', 'lookup-answers', /the lookup status/],
    ['unfenced-lookup', 'lookup/is-fenced', 'lookup-fenced', /the lookup status/],
    ['takes-any-token', 'auth/wrong-token/send', 'adapter-auth', /requests to the provider/],
  ])('%s: %s', async (fault, name, rule, message, options) => {
    expect(await check(fault, [name], options)).toMatchObject([
      { status: 'failed', rule, message: expect.stringMatching(message) },
    ]);
  });
});
