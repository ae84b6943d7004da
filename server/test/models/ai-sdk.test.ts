import { createAnthropic } from '@ai-sdk/anthropic';
import { createGoogleGenerativeAI } from '@ai-sdk/google';
import { createOpenAI } from '@ai-sdk/openai';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { expect, it } from 'vitest';
import { FinishReason, RejectionReason, Thinking } from '#proto';
import { aiSdk } from '../../src/models/ai-sdk/index.js';
import { API_KEY } from '../support/provider.js';
import { ask, lookupTool, sharedProvider } from './harness.js';

const provider = await sharedProvider();
const settings = { baseURL: provider.openaiUrl, apiKey: API_KEY };

it.each([
  ['a model that is already built', createOpenAI(settings)('gpt-6-sol')],
  ['an unqualified provider', (fetch) => createGoogleGenerativeAI({ ...settings, fetch })('gemini-3-pro')],
  ['an unqualified route', (fetch) => createOpenAI({ ...settings, fetch }).completion('davinci')],
  ['another specification', () => ({ specificationVersion: 'v2', provider: 'openai.chat' })],
  ['a model id', () => 'openai/gpt-6-sol'],
])('refuses %s when constructed', (_, model) => {
  expect(() => aiSdk({ model })).toThrow(
    expect.objectContaining({ name: 'ConfigError', code: 'transport_fence_unsupported' }),
  );
});

it.each([
  ['a stream', { text: 'Unfenced words', fault: 'stall' }],
  ['an error', { error: 'rate_limited' }],
] as const)('sends nothing more once %s has come around the fenced fetch', async (_, reply) => {
  const model = aiSdk({ model: () => createAnthropic(settings)('claude-sonnet-4-6') });
  provider.reply(reply);
  expect(await ask(model)).toMatchObject({
    chunks: [],
    error: { message: expect.stringContaining('without the fenced fetch') },
  });
  await provider.requests[0].closed;
  for (const later of [await ask(model), await ask(model)]) {
    expect(later.chunks).toMatchObject([{ value: { reason: RejectionReason.TRANSPORT_FENCE_UNSUPPORTED } }]);
  }
  expect(provider.wire.requests).toBe(1);
});

it('rejects, and stays usable, when the SDK fails before sending', async () => {
  let broken = false;
  const model = aiSdk({
    model(fetch) {
      if (broken) throw new Error('No credentials');
      return createOpenAI({ ...settings, fetch })('gpt-6-sol');
    },
  });
  broken = true;
  expect((await ask(model)).rejected).toMatchObject({
    reason: RejectionReason.PROVIDER_ERROR,
    message: 'No credentials',
  });
  broken = false;
  expect((await ask(model)).text).toBe('Hello there.');
});

it.each([
  [
    (fetch) => createAnthropic({ ...settings, fetch })('claude-sonnet-4-6'),
    { thinking: { type: 'adaptive' }, output_config: { effort: 'high' }, cache_control: { type: 'ephemeral' } },
  ],
  [
    (fetch) => createAnthropic({ ...settings, fetch })('claude-haiku-4-5'),
    { thinking: { type: 'enabled', budget_tokens: 2000 } },
  ],
  [
    (fetch) => createOpenAI({ ...settings, fetch })('gpt-6-sol'),
    { store: false, reasoning: { effort: 'high' }, user: 'u1', max_output_tokens: 4000 },
  ],
  [(fetch) => createOpenAICompatible({ ...settings, name: 'local', fetch })('llama'), { reasoning_effort: 'high' }],
])('passes on thinking and params (%#)', async (model, expected) => {
  const bridge = aiSdk({ model, params: { providerOptions: { openai: { user: 'u1' } } } });
  await ask(bridge, { thinking: Thinking.HIGH, paramsJson: '{"maxOutputTokens":4000}' });
  expect(provider.requests[0]).toMatchObject({ problem: undefined, body: expected });
});

it('keeps optional tool inputs optional on Responses', async () => {
  await ask(aiSdk({ model: (fetch) => createOpenAI({ ...settings, fetch })('gpt-6-sol') }), { tools: [lookupTool] });
  expect(provider.requests[0].body.tools).toMatchObject([{ strict: false }]);
});

it.each([
  [undefined, { include_usage: true }],
  [false, undefined],
])('asks a compatible server for usage unless told not to (includeUsage: %s)', async (includeUsage, expected) => {
  const model = (fetch) => createOpenAICompatible({ ...settings, name: 'local', includeUsage, fetch })('llama');
  await ask(aiSdk({ model }));
  expect(provider.requests[0].body.stream_options).toEqual(expected);
});

it('counts the tokens of a reply that the provider gave up on', async () => {
  provider.reply({
    events: [
      { type: 'message_start', message: { id: 'm', usage: { input_tokens: 9 } } },
      { type: 'message_delta', delta: { stop_reason: 'schema_enforcement_failed' }, usage: { output_tokens: 4 } },
      { type: 'message_stop' },
    ],
  });
  expect(
    await ask(aiSdk({ model: (fetch) => createAnthropic({ ...settings, fetch })('claude-sonnet-4-6') })),
  ).toMatchObject({
    chunks: [{ case: 'usage', value: { inputTokens: 9n, outputTokens: 4n } }],
    error: { message: expect.stringContaining('schema_enforcement_failed') },
  });
});

it('runs no call of a response that is incomplete for a reason that the SDK does not know', async () => {
  const item = { type: 'function_call', id: 'f', call_id: 'a', name: 'lookup', arguments: '{}', status: 'completed' };
  const response = { incomplete_details: { reason: 'max_messages' }, usage: { input_tokens: 1, output_tokens: 1 } };
  provider.reply({
    events: [
      { type: 'response.output_item.added', output_index: 0, item },
      { type: 'response.output_item.done', output_index: 0, item },
      { type: 'response.incomplete', response },
    ],
  });
  const { done } = await ask(aiSdk({ model: (fetch) => createOpenAI({ ...settings, fetch })('gpt-6-sol') }));
  expect(done?.finishReason).toBe(FinishReason.TRUNCATED);
});
