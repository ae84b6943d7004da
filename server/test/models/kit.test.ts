import { getEventListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent } from 'undici';
import { expect, it, onTestFinished } from 'vitest';
import { FinishReason, RejectionReason } from '#proto';
import { fencedSend, opaqueOf, parts } from '../../src/adapter.js';
import { collect, sharedProvider, TestContext } from './harness.js';

const provider = await sharedProvider();
const url = `${provider.openaiUrl}/chat/completions`;
const post = { method: 'POST', body: JSON.stringify({ model: 'm', messages: [{ role: 'user', content: 'Hi' }] }) };

it('merges the deltas that arrive together, and keeps their order', async () => {
  const { chunks } = await collect(
    fencedSend(new TestContext(), {}, async (reply) => {
      reply.thinking('a');
      reply.thinking('b');
      reply.text('c');
      reply.text('d');
      await sleep(1);
      reply.text('e');
      reply.done(FinishReason.COMPLETE);
      reply.text('late');
    }),
  );
  expect(chunks.map(({ value }) => value)).toMatchObject(['ab', 'cd', 'e', { finishReason: FinishReason.COMPLETE }]);
});

it('sends the long numbers of an opaque block as they were written', async () => {
  const block = '{"id":12345678901234567891}';
  const metadata = opaqueOf({ opaque: {} }, () => Buffer.from(block));
  const body = JSON.stringify({ ...JSON.parse(post.body), metadata });
  await collect(fencedSend(new TestContext(), {}, (_, { fetch }) => fetch(url, { ...post, body })));
  expect(provider.requests[0].raw).toContain(block);
});

it('refuses a second POST in one send', async () => {
  const { error } = await collect(
    fencedSend(new TestContext(), {}, async (_, { fetch }) => {
      await (await fetch(url, post)).text();
      await fetch(url, post);
    }),
  );
  expect([error?.message, provider.wire.requests]).toEqual([expect.stringContaining('this is a second'), 1]);
});

it('refuses a request that it cannot fence', async () => {
  const { rejected } = await collect(fencedSend(new TestContext(), {}, (_, { fetch }) => fetch(url)));
  expect([rejected?.reason, provider.wire.requests]).toEqual([RejectionReason.TRANSPORT_FENCE_UNSUPPORTED, 0]);
});

it('sends nothing when the fence throws', async () => {
  const context = Object.assign(new TestContext(), { fence: () => Promise.reject(new Error('Lost the database')) });
  const { rejected } = await collect(fencedSend(context, {}, (_, { fetch }) => fetch(url, post)));
  expect([rejected?.message, provider.wire.requests]).toEqual([expect.stringContaining('Lost the database'), 0]);
});

it('leaves the outcome unknown when a stream stalls and no host is there to abort it', async () => {
  const dispatcher = new Agent({ bodyTimeout: 1 });
  onTestFinished(() => dispatcher.destroy());
  provider.reply({ text: 'some', fault: 'stall' });
  const reply = await collect(
    fencedSend(new TestContext(), { dispatcher }, (_, { events }) => events(() => {})(url, post)),
  );
  expect(reply).toMatchObject({ error: { message: expect.stringContaining('Timeout') }, rejected: undefined });
  expect(await provider.requests[0].closed).toBe('aborted');
});

it('closes the connection when the reader leaves, and lets go of the signal', async () => {
  provider.reply({ text: 'some', fault: 'stall' });
  const { signal } = new AbortController();
  const stream = fencedSend(new TestContext(), { signal }, (reply, { events }) =>
    events((data) => reply.text(data))(url, post),
  );
  for await (const _ of stream) break;
  expect(await provider.requests[0].closed).toBe('aborted');
  expect(getEventListeners(signal, 'abort')).toEqual([]);
});

it('never names a block that could not be stored', async () => {
  const context = Object.assign(new TestContext(), { put: () => Promise.reject(new Error('Disk full')) });
  const reply = await collect(
    fencedSend(context, {}, async (reply) => {
      reply.part(parts.reasoning('a'), '{}');
      reply.part(parts.reasoning('b'), '{}');
      reply.done(FinishReason.COMPLETE);
    }),
  );
  expect(reply).toMatchObject({ chunks: [], error: { message: 'Disk full' } });
});
