import { once } from 'node:events';
import { createServer } from 'node:http';
import { create } from '@bufbuild/protobuf';
import { Code, createClient } from '@connectrpc/connect';
import { createGrpcTransport } from '@connectrpc/connect-node';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ContextGrantSchema, LookupStatus, ModelService, RejectionReason } from '#proto';
import { Refusal } from '../../src/errors.js';
import { failed, HOST_GONE, ok } from '../../src/models/model.js';
import { remote } from '../../src/models/remote/index.js';
import { serveModel } from '../../src/models/remote/serve-model.js';
import { collect, eventually, gate } from '../support/async.js';
import { serveContexts, throughServeModel } from '../support/served.js';
import { chunk, done, handModel, memoryContext, requestOf, textPart } from './hand-model.js';

async function served(reply, options?) {
  const inner = handModel(reply);
  const { model, close } = await throughServeModel(inner, options);
  onTestFinished(close);
  const statusOf = async ({ requestId }) => (await model.lookup(requestId, memoryContext())).value.status;
  return { model, inner, statusOf };
}

/** Sends, and aborts with `reason` after the first chunk. */
async function sendAndLeave(model, request, reason?) {
  const call = new AbortController();
  const stream = model.send(request, memoryContext(), { signal: call.signal })[Symbol.asyncIterator]();
  await stream.next();
  call.abort(reason);
  await expect(stream.next()).rejects.toBe(call.signal.reason);
}

async function* stalls({ signal }) {
  yield chunk('textDelta', 'Hel');
  await once(signal, 'abort');
}

async function* signedReply({ context }) {
  const opaque = await context.put(Buffer.from('signature'), 'application/json');
  yield chunk('part', { kind: { case: 'reasoning', value: 'Hm' }, opaque });
  yield* [textPart('Hello'), done];
}

describe('a Send', () => {
  test('carries the reply, and puts a block before the part that names it', async () => {
    const { model } = await served(signedReply);
    const context = memoryContext();
    const seen = [];
    for await (const { kind } of model.send(requestOf(), context)) {
      seen.push(kind.value.opaque ? Buffer.from(context.blocks.get(kind.value.opaque.sha256)).toString() : kind.case);
    }
    expect(seen).toEqual(['signature', 'part', 'done']);
    expect(model.info).toMatchObject({ name: 'hand', accepts: ['image/png'], lookup: true, remote: true });
  });

  test('of 20 MB arrives whole, and leaves its neighbours alone', async () => {
    const { model } = await served(async function* ({ request }) {
      yield* [textPart(String(request.prompt.messages[0].parts[0].kind.value.length)), done];
    });
    const sizes = [20_000_000, 1, 20_000_000, 2];
    const replies = await Promise.all(sizes.map((n) => collect(model.send(requestOf('x'.repeat(n)), memoryContext()))));
    expect(replies).toEqual(sizes.map((n) => [textPart(String(n)), done]));
  });

  test('past requestBytes is refused before the model sees it', async () => {
    const { model, inner } = await served(signedReply, { requestBytes: 1000 });
    await expect(collect(model.send(requestOf('x'.repeat(2000)), memoryContext()))).rejects.toThrow(/1000/);
    expect(inner.sent).toEqual([]);
  });

  test('reads artifacts in pieces, and hears of missing ones', async () => {
    const context = memoryContext();
    const ref = await context.put(Buffer.alloc(2_500_000, 7));
    const { model } = await served(async function* ({ context }) {
      const [found, missing] = [await context.read(ref), await context.read({ ...ref, sha256: '0' })];
      yield* [textPart(`${Buffer.alloc(2_500_000, 7).equals(found.value)} ${missing.error.code}`), done];
    });
    expect(await collect(model.send(requestOf(), context))).toEqual([textPart('true artifact_not_found'), done]);
  });

  test('sends nothing when the fence refuses', async () => {
    const { model, inner, statusOf } = await served(signedReply);
    const request = requestOf();
    const chunks = await collect(model.send(request, memoryContext({ fence: async () => failed('stale_epoch') })));
    expect(chunks).toEqual([chunk('rejected', { reason: RejectionReason.STALE_EPOCH })]);
    expect(inner.sent).toEqual([]);
    expect(await statusOf(request)).toBe(LookupStatus.NOT_FOUND_FINAL);
  });

  test('asks the fence again while the host has no database', async () => {
    const { model } = await served(signedReply);
    const answers = [failed('unavailable'), failed('unavailable'), ok(undefined)];
    const chunks = await collect(model.send(requestOf(), memoryContext({ fence: async () => answers.shift() })));
    expect([chunks.at(-1), answers]).toEqual([done, []]);
  });

  test('names --public-url when no host answers at the context address', async () => {
    const { model, inner } = await served(signedReply);
    const website = createServer((_, response) => response.end('<p>Welcome'));
    await once(website.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void website.close());
    const grant = create(ContextGrantSchema, { url: `http://127.0.0.1:${website.address().port}`, token: 'grant' });
    await expect(collect(model.send(requestOf(), memoryContext({ grant })))).rejects.toThrow(/check --public-url/);
    expect(inner.sent).toEqual([]);
  });

  test('never reaches the model twice under one id, or after its Cancel', async () => {
    const { model, inner } = await served(signedReply);
    const [repeated, cancelled] = [requestOf(), requestOf()];
    await collect(model.send(repeated, memoryContext()));
    await model.cancel(cancelled.requestId);
    for (const request of [repeated, cancelled]) {
      await expect(collect(model.send(request, memoryContext()))).rejects.toThrow(/already sent or cancelled/);
    }
    expect(inner.sent).toHaveLength(1);
  });

  test('that the provider cuts fails, and stays unknown', async () => {
    const { model, statusOf } = await served(() => [chunk('textDelta', 'Hel')]);
    const request = requestOf();
    await expect(collect(model.send(request, memoryContext()))).rejects.toThrow(/before it was complete/);
    expect(await statusOf(request)).toBe(LookupStatus.UNKNOWN);
  });

  test('stops the provider when it is aborted, or when its reader walks away', async () => {
    const { model, inner } = await served(stalls);
    await sendAndLeave(model, requestOf());
    for await (const _ of model.send(requestOf(), memoryContext())) break;
    await eventually(() => expect(inner.sent.map(({ signal }) => signal.aborted)).toEqual([true, true]));
  });
});

describe('when the host is gone', () => {
  test('the reply is read to its end, and a lookup gets it with its blocks', async () => {
    const provider = gate();
    const { model, inner, statusOf } = await served(async function* (call) {
      yield chunk('thinkingDelta', 'Hm');
      await provider.opened;
      yield* signedReply(call);
    });
    const request = requestOf();
    await sendAndLeave(model, request, HOST_GONE);
    expect(await statusOf(request)).toBe(LookupStatus.RUNNING);
    provider.open();
    await eventually(async () => expect(await statusOf(request)).toBe(LookupStatus.FOUND));

    const successor = memoryContext();
    const { value } = await model.lookup(request.requestId, successor);
    expect(value.parts.map((part) => part.kind.value)).toEqual(['Hm', 'Hello']);
    expect(value.done).toEqual(done.kind.value);
    expect(value.parts[0].opaque.mediaType).toBe('application/json');
    expect(Buffer.from(successor.blocks.get(value.parts[0].opaque.sha256)).toString()).toBe('signature');
    expect(inner.sent.map(({ signal }) => signal.aborted)).toEqual([false]);
  });

  test('a failed Put breaks the stream before the part, and loses nothing', async () => {
    const { model, statusOf } = await served(signedReply);
    const request = requestOf();
    const put = () => Promise.reject(new Refusal('stale_epoch', 'Taken over').toConnectError());
    await expect(model.send(request, memoryContext({ put }))[Symbol.asyncIterator]().next()).rejects.toThrow(/Taken/);
    expect(await statusOf(request)).toBe(LookupStatus.FOUND);
  });

  test('a lookup is fenced, and a request never seen is unknown', async () => {
    const { model, statusOf } = await served(signedReply);
    const request = requestOf();
    await collect(model.send(request, memoryContext()));
    const stale = memoryContext({ fence: async () => failed('stale_epoch') });
    expect(await model.lookup(request.requestId, stale)).toEqual(failed('stale_epoch'));
    expect(stale.blocks.size).toBe(0);
    expect(await statusOf(requestOf())).toBe(LookupStatus.UNKNOWN);
  });

  test("a request never seen is put to the model's own lookup", async () => {
    const inner = handModel(signedReply);
    const lookup = async () => ok({ status: LookupStatus.NOT_FOUND_FINAL });
    const { model, close } = await throughServeModel({ ...inner, info: { ...inner.info, lookup: true }, lookup });
    onTestFinished(close);
    expect(await model.lookup('earlier', memoryContext())).toEqual(await lookup());
  });

  test("its successor's Cancel stops the provider", async () => {
    const { model, inner } = await served(stalls);
    const request = requestOf();
    await sendAndLeave(model, request, HOST_GONE);
    await model.cancel(request.requestId);
    expect(inner.sent[0].signal.aborted).toBe(true);
  });

  test('neither a request nor a reply lasts past holdMs', async () => {
    const stalled = await served(stalls, { holdMs: 50 });
    await sendAndLeave(stalled.model, requestOf(), HOST_GONE);
    await eventually(() => expect(stalled.inner.sent[0].signal.aborted).toBe(true));

    const { model, statusOf } = await served(signedReply, { holdMs: 50 });
    const request = requestOf();
    await collect(model.send(request, memoryContext()));
    await eventually(async () => expect(await statusOf(request)).toBe(LookupStatus.UNKNOWN));
  });

  test('the oldest replies make room under holdBytes', async () => {
    const { model, statusOf } = await served(() => [textPart('x'.repeat(20_000)), done], { holdBytes: 100_000 });
    const requests = [requestOf(), requestOf(), requestOf()];
    for (const request of requests) await collect(model.send(request, memoryContext()));
    const { UNKNOWN, FOUND } = LookupStatus;
    expect(await Promise.all(requests.map(statusOf))).toEqual([UNKNOWN, FOUND, FOUND]);
  });
});

test('a draining adapter finishes the reply in progress', async () => {
  const provider = gate();
  const inner = handModel(async function* () {
    await provider.opened;
    yield done;
  });
  const [adapter, contexts] = [await serveModel(inner, { port: 0, token: 'token' }), await serveContexts()];
  onTestFinished(contexts.close);
  const model = await remote({ url: adapter.url, token: 'token' });
  const reply = collect(model.send(requestOf(), contexts.grant(memoryContext())));
  await eventually(() => expect(inner.sent).toHaveLength(1));
  const drained = adapter.drain();
  provider.open();
  expect(await reply).toEqual([done]);
  await drained;
  await expect(remote({ url: adapter.url, token: 'token' })).rejects.toMatchObject({ code: 'adapter_unavailable' });
});

describe('the token', () => {
  test.each(['', ' ', 'two words'])('%j does not start an adapter', async (token) => {
    await expect(serveModel(handModel(stalls), { port: 0, token })).rejects.toMatchObject({
      name: 'ConfigError',
      code: 'adapter_token_missing',
    });
  });

  test.each([{}, { authorization: 'Bearer wrong' }, { authorization: 'right' }])('%j is refused', async (headers) => {
    const { url, close } = await serveModel(handModel(stalls), { port: 0, token: 'right' });
    onTestFinished(close);
    const client = createClient(ModelService, createGrpcTransport({ baseUrl: url }));
    const calls = [
      client.getInfo({}, { headers }),
      client.lookup({}, { headers }),
      client.cancel({}, { headers }),
      collect(client.send({}, { headers })),
    ];
    const codes = await Promise.all(calls.map((call) => call.catch((error) => error.code)));
    expect(codes).toEqual(calls.map(() => Code.Unauthenticated));
  });
});
