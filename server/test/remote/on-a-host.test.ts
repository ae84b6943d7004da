import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from '@connectrpc/connect';
import { createGrpcTransport } from '@connectrpc/connect-node';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Agent, createSession, Session } from '#client';
import { ErrorDetailSchema, FinishReason, ModelContextService, ModelService } from '#proto';
import { anthropic } from '../../src/models/anthropic/index.js';
import { serveModel } from '../../src/models/remote/serve-model.js';
import { Driver } from '../../src/runtime/driver.js';
import { Appender } from '../../src/store/append.js';
import { collect } from '../support/async.js';
import { startHost, type TestHost } from '../support/host.js';
import { API_KEY, startProvider } from '../support/provider.js';
import { serveRoutes } from '../support/served.js';
import { chunk, done, textPart } from './hand-model.js';

const token = 'adapter-token';
let host: TestHost;
let impatient: TestHost;
beforeAll(async () => {
  [host, impatient] = await Promise.all([startHost(), startHost({ timing: { firstContentMs: 2000, idleMs: 500 } })]);
});
afterAll(() => Promise.all([host.close(), impatient.close()]));

function contextOf({ url, token }) {
  const client = createClient(ModelContextService, createGrpcTransport({ baseUrl: url }));
  const options = { headers: { authorization: `Bearer ${token}` } };
  return {
    fence: () => client.fence({}, options),
    read: (ref) => collect(client.read({ ref }, options)),
    put: async (text) => (await client.put({ data: Buffer.from(text) }, options)).ref,
  };
}

const codeOf = (call) =>
  call.then(
    () => 'ok',
    (error) => error.findDetails(ErrorDetailSchema)[0].code,
  );

/** Registers, as `raw`, an adapter whose Send is `reply`. */
async function register(reply, on = host, cancel = () => ({})) {
  const adapter = await serveRoutes((router) =>
    router.service(ModelService, {
      getInfo: () => ({ info: { name: 'raw', adapter: 'test' } }),
      cancel,
      send: ({ context }, { signal }) => reply(contextOf(context), signal),
    }),
  );
  onTestFinished(adapter.close);
  await on.clients.host.registerAdapter({ name: 'raw', url: adapter.url, token });
  return adapter;
}

const fenced = (...chunks) =>
  async function* (context) {
    await context.fence();
    yield* chunks;
  };

test("a context token opens its own session's artifacts only, and only during its call", async () => {
  const calls = [];
  await register(async function* (context) {
    await context.fence();
    const ref = await context.put(`Block ${calls.length}`);
    const reads = await Promise.all([...calls, { ref }].map((call) => codeOf(context.read(call.ref))));
    calls.push({ context, ref, reads });
    yield* [chunk('part', { kind: { case: 'text', value: 'Hello' }, opaque: ref }), done];
  });
  const agent = new Agent({ ...host.connection, model: 'raw' });
  await agent.run('One session');
  await agent.run('Another session');
  expect(calls.map(({ reads }) => reads)).toEqual([['ok'], ['artifact_not_found', 'ok']]);

  const [{ context, ref }] = calls;
  const late = await Promise.all([context.fence(), context.read(ref), context.put('Late')].map(codeOf));
  expect(late).toEqual(['stale_epoch', 'stale_epoch', 'stale_epoch']);
});

describe('only a node that still has the session cancels its request', () => {
  async function stalling(on: TestHost, order: string[]) {
    async function* reply(context, signal) {
      yield* fenced(chunk('textDelta', 'Hel'))(context);
      await once(signal, 'abort');
    }
    await register(reply, on, () => order.push('cancelled') && {});
    onTestFinished(() => void vi.restoreAllMocks());
    return new Agent({ ...on.connection, model: 'raw', maxUnknownRetries: 0 });
  }

  /** Holds up the next call of a method, for long enough that a Cancel which did not wait for it arrives. */
  function delay(target, method: string, order: string[]) {
    const original = target[method];
    vi.spyOn(target, method).mockImplementationOnce(async function (...args) {
      await sleep(200);
      order.push(method);
      return original.apply(this, args);
    });
  }

  test('after an abort', async () => {
    const order = [];
    const stream = (await stalling(host, order)).stream('Hello');
    for await (const { type } of stream) if (type === 'text_delta') break;
    delay(Appender.prototype, 'commit', order);
    stream.abort();
    expect(await stream).toMatchObject({ stopReason: 'aborted', text: 'Hel' });
    await vi.waitUntil(() => order.length === 2, 30_000);
    expect(order).toEqual(['commit', 'cancelled']);
  });

  test('after a deadline', async () => {
    const order = [];
    const agent = await stalling(impatient, order);
    delay(Driver.prototype, 'sync', order);
    await expect(agent.run('Hello')).rejects.toMatchObject({ code: 'outcome_unknown' });
    await vi.waitUntil(() => order.includes('cancelled'), 30_000);
    expect(order[0]).toBe('sync');
  });
});

describe('a faulty adapter gives a coded error, and the session takes another turn', () => {
  async function expectFailure(on: TestHost, code: string, breakIt = () => {}) {
    const chat = await createSession({ ...on.connection, model: 'raw', maxRetries: 0, maxUnknownRetries: 0 });
    breakIt();
    await expect(chat.send('Hello')).rejects.toMatchObject({ code });
    await register(fenced(textPart('Mended'), done), on);
    const resumed = await Session.resume(chat.id, { ...on.connection, maxRetries: 5, maxUnknownRetries: 5 });
    expect((await resumed.send('Again')).text).toBe('Mended');
  }

  test('when it is down', async () => expectFailure(host, 'adapter_unavailable', (await register(fenced())).close));

  test.for([
    { when: 'before the fence', fences: false, code: 'adapter_unavailable' },
    { when: 'in mid-reply', fences: true, code: 'outcome_unknown' },
  ])('when it stalls $when', async ({ fences, code }) => {
    await register(async function* (context, signal) {
      if (fences) yield* fenced(chunk('textDelta', 'Hel'))(context);
      await once(signal, 'abort');
    }, impatient);
    await expectFailure(impatient, code);
  });

  const unstored = { sha256: 'a'.repeat(64), bytes: 1, mediaType: 'text/plain' };
  test.for([
    { sends: 'nothing', chunks: [] },
    { sends: 'an empty chunk', chunks: [{}] },
    { sends: 'deltas that its parts contradict', chunks: [chunk('textDelta', 'Yes'), textPart('No'), done] },
    {
      sends: 'a part that only callers may write',
      chunks: [chunk('part', { kind: { case: 'toolResult', value: {} } }), done],
    },
    {
      sends: 'a block that it never put',
      chunks: [chunk('part', { kind: { case: 'text', value: 'Hi' }, opaque: unstored }), done],
    },
    { sends: 'no finish reason', chunks: [textPart('Hi'), chunk('done', { finishReason: FinishReason.UNSPECIFIED })] },
    { sends: 'a rejection after content', chunks: [textPart('Hi'), chunk('rejected', { reason: 1 })] },
  ])('when it sends $sends', async ({ chunks }) => {
    await register(fenced(...chunks));
    await expectFailure(host, 'outcome_unknown');
  });

  test('when it skips the fence', async () => {
    await register(async function* () {
      yield* [textPart('Hi'), done];
    });
    await expectFailure(host, 'transport_fence_unsupported');
  });
});

describe('anthropic() behind serveModel', () => {
  async function start() {
    const provider = await startProvider();
    onTestFinished(provider.close);
    const model = anthropic({ model: 'claude-sonnet-4-6', apiKey: API_KEY, baseUrl: provider.url });
    const { url, close } = await serveModel(model, { port: 0, token });
    onTestFinished(close);
    await host.clients.host.registerAdapter({ name: 'served', url, token });
    return { provider, agent: new Agent({ ...host.connection, model: 'served' }) };
  }

  test('takes a 20 MB rendered request', async () => {
    const { provider, agent } = await start();
    expect((await agent.run('x'.repeat(20_000_000))).text).toBe('Hello there.');
    expect(provider.requests.map(({ raw }) => raw.length > 20_000_000)).toEqual([true]);
  });

  test('refuses params that the model does not take before the run starts', async () => {
    const { provider } = await start();
    const run = (params) => new Agent({ ...host.connection, model: 'served', params }).run('Hello');
    const { code, message, runId } = await run({ temperature: 1 }).catch((error) => error);
    expect([code, message, runId]).toEqual(['invalid_params', expect.stringContaining('"temperature"'), undefined]);
    await run({ max_tokens: 9 });
    expect(provider.requests.map(({ body }) => body.max_tokens)).toEqual([9]);
  });

  test("closes the provider's connection when the run is aborted", async () => {
    const { provider, agent } = await start();
    provider.reply({ text: 'Hel', fault: 'stall' });
    const stream = agent.stream('Hello');
    const { closed } = await provider.received();
    stream.abort();
    expect([(await stream).stopReason, await closed]).toEqual(['aborted', 'aborted']);
  });
});
