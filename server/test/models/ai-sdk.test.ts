import { createAnthropic } from '@ai-sdk/anthropic';
import { createGoogleGenerativeAI } from '@ai-sdk/google';
import { createOpenAI } from '@ai-sdk/openai';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { expect, it } from 'vitest';
import { RejectionReason, Thinking } from '#proto';
import { aiSdk } from '../../src/models/ai-sdk/index.js';
import { API_KEY } from '../support/provider.js';
import { ask, sharedProvider } from './harness.js';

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
