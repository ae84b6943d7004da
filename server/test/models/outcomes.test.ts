import { createAnthropic } from '@ai-sdk/anthropic';
import { timestampMs } from '@bufbuild/protobuf/wkt';
import { afterAll, describe, expect, it } from 'vitest';
import { z } from 'zod';
import { tool } from '#client';
import { RejectionReason, WaitReason } from '#proto';
import { chunks, rejection } from '../../src/adapter.js';
import { aiSdk, anthropic, type Model } from '../../src/index.js';
import { startHost } from '../support/host.js';
import { API_KEY } from '../support/provider.js';
import { sharedProvider } from './harness.js';
import { runsOn } from './runs.js';

const provider = await sharedProvider();
const claude = anthropic({ model: 'claude-sonnet-4-6', apiKey: API_KEY, baseUrl: provider.url });

/** For rejections that no provider's answer leads to. */
const rejecting = (reason: RejectionReason): Model => ({
  info: claude.info,
  async *send() {
    yield chunks.rejected(rejection(reason, 'Not this one'));
  },
});

const models = {
  'no-content': rejecting(RejectionReason.CONTENT_UNSUPPORTED),
  'no-continuation': rejecting(RejectionReason.CONTINUATION_UNSUPPORTED),
  unfenced: aiSdk({
    model: () => createAnthropic({ baseURL: provider.openaiUrl, apiKey: API_KEY })('claude-sonnet-4-6'),
  }),
  /** Tests set what happens between getting a connection and the fence. */
  delayed: {
    info: claude.info,
    send: (request, context, options) =>
      claude.send(request, { ...context, fence: () => beforeFence().then(context.fence) }, options),
  } satisfies Model,
};
let beforeFence = async () => {};

const main = await startHost({ env: provider.env, models });
afterAll(() => main.close());

let lookups = 0;
const lookup = tool({ name: 'lookup', description: 'Finds an order', handler: () => ++lookups });
const { agentWith, timelineOf, turn } = runsOn(() => main, [lookup]);

describe('a rejection', () => {
  it('is retried under a new request id, no sooner than the provider asks', async () => {
    const errors = ['rate_limited', 'overloaded', 'server_error'] as const;
    provider.reply(...errors.map((error) => ({ error, retryAfterMs: 50 })));
    const { result, summary, attempts, timeline } = await turn();
    expect(result.text).toBe('Hello there.');
    expect(summary).toEqual([...errors.map((code) => `FAILED ${code}`), 'SUCCEEDED billed']);
    expect(new Set(attempts.map(({ requestId }) => requestId)).size).toBe(4);
    expect(new Set(attempts.map(({ sha256 }) => sha256)).size).toBe(1);
    expect(attempts[3].usage).toMatchObject({ inputTokens: 10n, outputTokens: 5n });
    const waits = timeline.filter(({ kind }) => kind.case === 'wait' && kind.value.reason === WaitReason.RETRY);
    expect(waits.map(({ startedAt, endedAt }) => timestampMs(endedAt) - timestampMs(startedAt) >= 45)).toEqual([
      true,
      true,
      true,
    ]);
    expect(provider.wire.requests).toBe(4);
  });

  it('fails the run once the retries are spent', async () => {
    provider.reply(...Array(3).fill({ error: 'overloaded', retryAfterMs: 1 }));
    const { error, summary } = await turn({ maxRetries: 1 });
    expect([error?.code, summary]).toEqual(['overloaded', ['FAILED overloaded', 'FAILED overloaded']]);
  });

  it.each(['unauthorized', 'out_of_credit'] as const)('for %s fails the run at once, without the key', async (kind) => {
    provider.reply({ error: kind, errorMessage: `Not with ${API_KEY}` });
    const { error, summary, attempts } = await turn();
    expect([error?.code, summary]).toEqual(['provider_error', ['FAILED provider_error']]);
    expect([error?.message, attempts[0].message]).toEqual(
      Array(2).fill(expect.stringContaining('Not with [redacted]')),
    );
  });

  it('for the content sets it aside, so that the session goes on', async () => {
    provider.reply({ error: 'invalid_request' });
    const { error, sessionId } = await turn({}, { prompt: 'Poison' });
    expect(error?.code).toBe('provider_error');
    expect((await turn({}, { sessionId })).result.text).toBe('Hello there.');
    expect(provider.requests[1].raw).not.toContain('Poison');
  });

  it('for length is followed by a summary and one more attempt', async () => {
    const { sessionId } = await turn({}, { prompt: 'A long story. '.repeat(200) });
    provider.reply({ error: 'prompt_too_long' }, { text: 'In short.' }, { text: 'Fits now.' });
    const { result, summary, attempts } = await turn({}, { sessionId });
    expect([result.text, summary]).toEqual([
      'Fits now.',
      ['FAILED prompt_too_long', 'SUCCEEDED billed', 'SUCCEEDED billed'],
    ]);
    expect(attempts.map((attempt) => attempt.summary)).toEqual([false, true, false]);
    expect(provider.requests[3].raw).toContain('In short.');

    provider.reply({ error: 'prompt_too_long' }, { text: 'Shorter.' }, { error: 'prompt_too_long' });
    expect((await turn({}, { sessionId })).error?.code).toBe('prompt_too_long');
    expect(provider.wire.requests).toBe(7);
  });

  it.each([
    ['no-content', 'content_unsupported'],
    ['no-continuation', 'continuation_unsupported'],
  ])('from the adapter (%s) is recorded as not sent, and never retried', async (model, code) => {
    const { error, summary } = await turn({ model });
    expect([error?.code, summary]).toEqual([code, [`NOT_SENT ${code}`]]);
  });
});

describe('the fence', () => {
  it('stops a request whose run was aborted while it waited', async () => {
    beforeFence = async () => void (await main.clients.agents.abortRun({ runId: await stream.runId }));
    const stream = agentWith({ model: 'delayed' }).stream('Hi');
    expect((await stream).stopReason).toBe('aborted');
    expect((await timelineOf(await stream.runId)).summary).toEqual(['NOT_SENT aborted']);
    expect(provider.wire.requests).toBe(0);
  });

  it('when a bridge ignores it, gives one broken stream and then sends nothing', async () => {
    const first = await turn({ model: 'unfenced' });
    expect(first.summary).toEqual(['UNKNOWN billed', 'NOT_SENT transport_fence_unsupported']);
    expect(first.error).toMatchObject({ code: 'transport_fence_unsupported' });
    expect(first.error?.partialText).toBeUndefined();
    expect((await turn({ model: 'unfenced' })).summary).toEqual(['NOT_SENT transport_fence_unsupported']);
    expect(provider.wire.requests).toBe(1);
  });
});

describe('an unknown outcome', () => {
  it('drops the output, counts the usage and tries again', async () => {
    provider.reply({ text: 'Lost words', fault: 'cut' }, { text: 'More lost', streamError: 'overloaded' });
    const { result, summary } = await turn();
    expect(summary).toEqual(['UNKNOWN billed', 'UNKNOWN billed', 'SUCCEEDED billed']);
    expect(result).toMatchObject({ text: 'Hello there.', usage: { inputTokens: 30, outputTokens: 5 } });
    expect(provider.requests[2].raw).toBe(provider.requests[0].raw);
  });

  it.each([
    [undefined, 3],
    [0, 1],
  ])('with maxUnknownRetries %s fails the run after %i attempts', async (maxUnknownRetries, attempts) => {
    provider.reply(...Array(4).fill({ fault: 'reset' }));
    const { error, summary } = await turn({ maxUnknownRetries });
    expect([error?.code, summary.length, provider.wire.requests]).toEqual(['outcome_unknown', attempts, attempts]);
  });
});

describe('a reply', () => {
  it.each([
    ['truncated', 'output_truncated'],
    ['refused', 'refusal'],
  ] as const)('that is %s fails the run and runs no tool, and the session goes on', async (finish, code) => {
    provider.reply({ thinking: 'Hm', text: 'Well', toolCalls: [{ tool: 'lookup' }], finish });
    const before = lookups;
    const { error, summary, sessionId } = await turn();
    expect([error?.code, summary, lookups]).toEqual([code, ['SUCCEEDED billed'], before]);
    expect((await turn({}, { sessionId })).result.text).toBe('Hello there.');
  });

  it('that is paused goes back unchanged, with no message added', async () => {
    const search = { type: 'server_tool_use', id: 's1', name: 'web_search', input: { query: 'x' } };
    const found = { type: 'web_search_tool_result', tool_use_id: 's1', content: [] };
    provider.reply({ thinking: 'Hm', hosted: [search], finish: 'paused' }, { hosted: [found], text: 'Found it.' });
    const { result, sessionId } = await turn({
      params: { tools: [{ type: 'web_search_20260318', name: 'web_search' }] },
    });
    expect(result).toMatchObject({ text: 'Found it.', stopReason: 'end_turn' });
    expect(provider.requests[1].body.messages.at(-1)).toMatchObject({
      role: 'assistant',
      content: [{ thinking: 'Hm' }, search],
    });
    expect((await turn({}, { sessionId })).result.text).toBe('Hello there.');
  });

  it('that is paused at the last step leaves a session that goes on', async () => {
    provider.reply({
      hosted: [{ type: 'server_tool_use', id: 's1', name: 'web_search', input: {} }],
      finish: 'paused',
    });
    const { result, sessionId } = await turn({ maxSteps: 1 });
    expect(result.stopReason).toBe('max_steps');
    expect((await turn({}, { sessionId })).result.text).toBe('Hello there.');
  });
});

describe.each(['claude-sonnet-4-6', 'gpt-6-sol', 'openai/llama'])('structured output from %s', (model) => {
  const options = { model, tools: [], output: z.object({ total: z.number().min(1) }) };

  it('is asked for natively, and repaired once', async () => {
    provider.reply({ text: '{"total":0}' }, { text: '{"total":3}' });
    expect((await turn(options)).result.output).toEqual({ total: 3 });
    expect(provider.requests[0].raw).toContain('"json_schema"');
  });

  it('fails with a code after a second miss', async () => {
    provider.reply({ text: 'three' }, { text: '3' });
    expect([(await turn(options)).error?.code, provider.wire.requests]).toEqual(['invalid_output', 2]);
  });
});

it('checks the token budget before each send, counting failed attempts', async () => {
  provider.reply({ toolCalls: [{ tool: 'lookup' }] }, { text: 'Lost', fault: 'cut' });
  const { error, summary } = await turn({ tokenBudget: 20 });
  expect(error).toMatchObject({ code: 'budget_exceeded', usage: { inputTokens: 20, outputTokens: 5 } });
  expect([summary, provider.wire.requests]).toEqual([['SUCCEEDED billed', 'UNKNOWN billed'], 2]);
});

it.each([
  ['invalid_params', { params: { model: 'claude-opus-5-6' } }, 'Hi'],
  ['invalid_params', { model: 'scripted', params: { script: [{ txt: 'Hi' }] } }, 'Hi'],
  ['content_unsupported', {}, ['Watch', { data: new Uint8Array(8), mediaType: 'video/mp4' }]],
])('refuses %s before the run starts', async (code, options, prompt) => {
  const run = agentWith(options).run(prompt);
  const error = await run.catch((error) => error);
  expect([error.code, error.runId, provider.wire.requests]).toEqual([code, undefined, 0]);
});
