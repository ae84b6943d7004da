import { setImmediate as turn } from 'node:timers/promises';
import { inspect } from 'node:util';
import { Agent, type Dispatcher } from 'undici';
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { FinishReason, RejectionReason, Thinking } from '#proto';
import type { Model } from '../../src/models/model.js';
import { API_KEY, type Provider, startProvider } from '../support/provider.js';
import { sign } from '../support/provider-history.js';
import { ask, assistant, attached, collect, lookupTool, requestOf, resultOf, TestContext, user } from './harness.js';

export interface Target {
  /** The provider's origin. */
  readonly url: string;
  readonly apiKey: string;
  readonly dispatcher?: Dispatcher;
}

export interface Traits {
  /** False where an SDK parses tool input and schemas, which sorts numeric keys. */
  readonly keyOrder?: boolean;
  /** False where the dialect's SDK has no signed reasoning. */
  readonly signedReasoning?: boolean;
}

/** What every adapter must do, as seen from the provider's socket. */
export function modelContract(name: string, build: (target: Target) => Model | Promise<Model>, traits: Traits = {}) {
  const { keyOrder = true, signedReasoning = true } = traits;
  const BIG = `{"2":0.1234567890123456789,"${keyOrder ? 1 : 3}":-12345678901234567890123}`;

  describe(`the model contract: ${name}`, () => {
    let provider: Provider;
    let model: Model;
    beforeAll(async () => {
      provider = await startProvider();
      model = await build({ url: provider.url, apiKey: API_KEY });
    });
    beforeEach(() => provider.reset());
    afterAll(() => provider.close());

    it('makes one fenced request, and streams deltas, parts and one done', async () => {
      provider.reply({ text: 'Héllo 🌍 there', usage: { inputTokens: 7, outputTokens: 3, cacheReadTokens: 100 } });
      const context = new TestContext();
      const reply = await ask(model, { systemPrompt: 'Be brief.' }, context);
      expect(reply.error).toBeUndefined();
      expect(reply.text).toBe('Héllo 🌍 there');
      expect(reply.parts.map((part) => part.kind)).toEqual([{ case: 'text', value: 'Héllo 🌍 there' }]);
      expect(reply.chunks.at(-1)?.case).toBe('done');
      expect(reply.done).toMatchObject({
        finishReason: FinishReason.COMPLETE,
        usage: { inputTokens: 7n, outputTokens: 3n, cacheReadTokens: 100n },
      });
      expect([provider.wire.requests, context.fences]).toEqual([1, 1]);
      expect(provider.requests[0].raw).toContain('Be brief.');
      expect(Object.values(provider.requests[0].headers).join()).toContain(API_KEY);
    });

    it('delivers the first delta before the second exists', async () => {
      let release = () => {};
      provider.reply({ text: 'first second', hold: new Promise<void>((resolve) => (release = resolve)) });
      const deltas: string[] = [];
      for await (const { kind } of model.send(requestOf(), new TestContext())) {
        if (kind.case !== 'textDelta') continue;
        deltas.push(kind.value);
        release();
      }
      expect(deltas).toEqual(['first ', 'second']);
    });

    it('sends nothing when the fence refuses', async () => {
      const reply = await ask(model, {}, Object.assign(new TestContext(), { stale: true }));
      expect(reply.chunks).toMatchObject([{ case: 'rejected', value: { reason: RejectionReason.STALE_EPOCH } }]);
      await ask(model);
      expect(provider.wire.requests).toBe(1);
    });

    it('sends nothing when the epoch is lost while the request waits for a connection', async () => {
      const dispatcher = new Agent({ connections: 1 });
      onTestFinished(() => dispatcher.destroy());
      const queued = await build({ url: provider.url, apiKey: API_KEY, dispatcher });
      let release = () => {};
      provider.reply({ text: 'slow reply', hold: new Promise<void>((resolve) => (release = resolve)) });
      const first = ask(queued);
      await provider.received(1);
      const context = new TestContext();
      const second = ask(queued, {}, context);
      await expect.poll(() => dispatcher.stats[provider.url].size, { timeout: 30_000 }).toBe(2);
      expect(context.fences).toBe(0);
      context.stale = true;
      release();
      expect((await first).text).toBe('slow reply');
      expect((await second).rejected?.reason).toBe(RejectionReason.STALE_EPOCH);
      expect(provider.wire.requests).toBe(1);
    });

    it('sends nothing when aborted while the fence waits', async () => {
      const stop = new AbortController();
      const context = new TestContext();
      let pass = () => {};
      context.fence = () => {
        stop.abort();
        return new Promise((resolve) => (pass = () => resolve({ ok: true, value: undefined })));
      };
      const request = requestOf();
      const reply = await collect(model.send(request, context, { signal: stop.signal }));
      // An adapter in another process has heard of the abort only once it has answered Cancel.
      await model.cancel?.(request.requestId);
      pass();
      await turn();
      expect(reply.done).toBeUndefined();
      await ask(model);
      expect(provider.wire.requests).toBe(1);
    });

    it('does not follow a redirect', async () => {
      provider.reply({ fault: 'redirect' });
      const { rejected } = await ask(model);
      expect(rejected).toMatchObject({ reason: RejectionReason.PROVIDER_ERROR, contentRefused: false });
      expect(rejected?.message).toContain('redirects are not followed');
      expect(provider.wire.requests).toBe(1);
    });

    it.each([
      ['rate_limited', RejectionReason.RATE_LIMITED, false],
      ['overloaded', RejectionReason.OVERLOADED, false],
      ['server_error', RejectionReason.SERVER_ERROR, false],
      ['prompt_too_long', RejectionReason.PROMPT_TOO_LONG, false],
      ['invalid_request', RejectionReason.PROVIDER_ERROR, true],
      ['unauthorized', RejectionReason.PROVIDER_ERROR, false],
      ['out_of_credit', RejectionReason.PROVIDER_ERROR, false],
    ] as const)('rejects %s once, as a status or as the first event', async (error, reason, contentRefused) => {
      provider.reply({ error, retryAfterMs: 1500 }, { streamError: error });
      const value = { reason, contentRefused, retryAfterMs: 1500 };
      expect(await ask(model)).toMatchObject({ error: undefined, chunks: [{ case: 'rejected', value }] });
      expect(await ask(model)).toMatchObject({ error: undefined, parts: [], rejected: { reason, contentRefused } });
      expect(provider.wire.requests).toBe(2);
    });

    it('rejects as retryable when the provider cannot be reached', async () => {
      const gone = await startProvider();
      await gone.close();
      const context = new TestContext();
      const { rejected } = await ask(await build({ url: gone.url, apiKey: API_KEY }), {}, context);
      expect(rejected?.reason).toBe(RejectionReason.SERVER_ERROR);
      expect(rejected?.message).toContain('ECONNREFUSED');
      expect(context.fences).toBe(0);
    });

    it.each([
      ['a connection that breaks before the response', { fault: 'reset' }],
      ['a connection that breaks in mid-stream', { text: 'some words', fault: 'cut' }],
      ['a stream that ends early', { text: 'some words', fault: 'end' }],
      ['an error after content', { text: 'some words', streamError: 'overloaded' }],
      ['an event that is not JSON', { events: ['{"type":'] }],
      ['a page in place of a stream', { raw: { status: 200, headers: { 'content-type': 'text/html' }, body: '<p>' } }],
    ] as const)('leaves the outcome unknown after %s', async (_, fault) => {
      provider.reply(fault);
      expect(await ask(model)).toMatchObject({ error: expect.any(Error), done: undefined, rejected: undefined });
      expect(provider.wire.requests).toBe(1);
    });

    it.each(['silence', 'stall'] as const)(
      'closes the connection on abort during %s, and leaves the outcome unknown',
      async (fault) => {
        provider.reply({ text: 'some words', fault });
        const stop = new AbortController();
        const reply = collect(model.send(requestOf(), new TestContext(), { signal: stop.signal }));
        const request = await provider.received();
        stop.abort();
        expect(await request.closed).toBe('aborted');
        expect(await reply).toMatchObject({ done: undefined, rejected: undefined });
      },
    );

    it.each([
      ['truncated', FinishReason.TRUNCATED],
      ['refused', FinishReason.REFUSED],
    ] as const)('reports a %s reply as such', async (finish, finishReason) => {
      provider.reply({ text: 'Well', toolCalls: [{ tool: 'lookup', inputJson: '{"id":"1' }], finish });
      expect((await ask(model, { tools: [lookupTool] })).done?.finishReason).toBe(finishReason);
    });

    it('takes a tool call and its result through a second request', async () => {
      provider.reply({
        text: 'Looking.',
        toolCalls: [
          { tool: 'lookup', input: { id: 1 }, id: 'call_a' },
          { tool: 'lookup', id: 'call_b' },
        ],
      });
      const context = new TestContext();
      const messages = [user('Find it')];
      const { parts } = await ask(model, { tools: [lookupTool], messages }, context);
      expect(parts.map((part) => part.kind.value)).toMatchObject([
        'Looking.',
        { tool: 'lookup', inputJson: '{"id":1}', providerId: 'call_a', id: '' },
        { tool: 'lookup', inputJson: '{}', providerId: 'call_b' },
      ]);
      const failure = { outcome: { case: 'error', value: { code: 'tool_failed', message: 'No such order' } } };
      messages.push(
        assistant(...parts),
        resultOf(parts[2], '', failure),
        resultOf(parts[1], '"shipped"'),
        user('Well?'),
      );
      const second = await ask(model, { tools: [lookupTool], messages }, context);
      expect(second).toMatchObject({ rejected: undefined, text: 'Hello there.' });
      expect(provider.requests[1].toolResults).toBe(2);
      expect(provider.requests[1].raw).toMatch(/No such order.*:"shipped"/);
    });

    it('keeps long numbers and key order in schemas, input and output', async () => {
      provider.reply({ toolCalls: [{ tool: 'lookup', inputJson: BIG }] });
      const tools = [{ ...lookupTool, inputSchemaJson: `{"type":"object","const":${BIG}}` }];
      const context = new TestContext();
      const { parts } = await ask(model, { tools }, context);
      expect(parts[0].kind.value).toMatchObject({ inputJson: BIG });
      await ask(model, { tools, messages: [user('Hi'), assistant(...parts), resultOf(parts[0], BIG)] }, context);
      expect(provider.requests[1].raw.replaceAll('\\', '').split(BIG)).toHaveLength(4);
    });

    if (signedReasoning) {
      it('puts opaque blocks before naming them, and replays them unchanged', async () => {
        provider.reply({ thinking: 'Let me "think" 🤔 ', toolCalls: [{ tool: 'lookup' }] });
        const context = new TestContext();
        const prompt = { tools: [lookupTool], thinking: Thinking.HIGH };
        const { parts, thinking } = await ask(model, prompt, context);
        expect([thinking, parts[0].kind]).toEqual(['Let me "think" 🤔 ', { case: 'reasoning', value: thinking }]);
        expect(context.artifacts.has(parts[0].opaque?.sha256 ?? '')).toBe(true);
        const messages = [user('Hi'), assistant(...parts), resultOf(parts[1], '1')];
        expect((await ask(model, { ...prompt, messages }, context)).rejected).toBeUndefined();
        expect(provider.requests[1].raw).toContain(sign(thinking));
      });
    }

    it('sends a valid history after replies that said nothing', async () => {
      provider.reply({ thinking: 'Hmm', finish: 'truncated' });
      const context = new TestContext();
      const { parts } = await ask(model, {}, context);
      const messages = [user('Hi'), assistant(...parts), user('Hello?'), assistant(), user('Anyone? \ud83d')];
      expect(await ask(model, { messages }, context)).toMatchObject({ rejected: undefined, text: 'Hello there.' });
    });

    it('sends an image, and nothing for an attachment it cannot take or read', async () => {
      const context = new TestContext();
      const image = await context.put(Buffer.from('\x89PNG pixels', 'latin1'), 'image/png');
      const send = (ref) => ask(model, { messages: [user('Look', attached(ref))] }, context);
      for (const ref of [
        { ...image, mediaType: 'video/mp4' },
        { ...image, sha256: '0'.repeat(64) },
      ]) {
        expect((await send(ref)).rejected?.reason).toBe(RejectionReason.CONTENT_UNSUPPORTED);
      }
      expect((await send(image)).text).toBe('Hello there.');
      expect(provider.wire.requests).toBe(1);
      expect(provider.requests[0].raw).toContain(Buffer.from('\x89PNG pixels', 'latin1').toString('base64'));
    });

    it.each(['model', 'messages', 'input', 'stream', 'baseURL', 'headers', 'previous_response_id', '__proto__'])(
      "refuses a run's params that set %s",
      async (field) => {
        const { rejected } = await ask(model, { paramsJson: `{"${field}":"other"}` });
        expect(rejected?.message).toContain(`params cannot set "${field}"`);
        expect(provider.wire.requests).toBe(0);
      },
    );

    it('keeps the key out of its info, its rejections and its errors', async () => {
      const errorMessage = `Incorrect key ${API_KEY} provided`;
      provider.reply({ error: 'unauthorized', errorMessage }, { text: 'a', streamError: 'server_error', errorMessage });
      const [refused, broken] = [await ask(model), await ask(model)];
      expect(refused.rejected?.message).toContain('Incorrect key [redacted] provided');
      expect(broken.error).toBeDefined();
      expect(inspect([model.info, refused, broken], { depth: 20 })).not.toContain(API_KEY);
    });
  });
}
