import { createAnthropic } from '@ai-sdk/anthropic';
import { createOpenAI } from '@ai-sdk/openai';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { aiSdk } from '../../src/models/ai-sdk/index.js';
import { anthropic } from '../../src/models/anthropic/index.js';
import type { Model } from '../../src/models/model.js';
import { openai } from '../../src/models/openai/index.js';
import type { Target, Traits } from './contract.js';

export type Adapter = readonly [name: string, build: (target: Target) => Model, traits?: Traits];

export const builtIn: Adapter[] = [
  ['anthropic', ({ url, ...rest }) => anthropic({ model: 'claude-sonnet-4-6', baseUrl: url, ...rest })],
  ['openai responses', ({ url, ...rest }) => openai({ model: 'gpt-6-sol', baseUrl: `${url}/v1`, ...rest })],
  ['openai chat', ({ url, ...rest }) => openai({ model: 'llama', baseUrl: `${url}/v1`, ...rest })],
];

const bridge = (name: string, build, traits: Traits = {}): Adapter => [
  `aiSdk with ${name}`,
  ({ url, apiKey, dispatcher }) =>
    aiSdk({ dispatcher, model: (fetch) => build({ baseURL: `${url}/v1`, apiKey, fetch }) }),
  { keyOrder: false, ...traits },
];

/** Every qualified provider of the bridge. */
export const bridged: Adapter[] = [
  bridge('anthropic.messages', (settings) => createAnthropic(settings)('claude-sonnet-4-6')),
  bridge('openai.responses', (settings) => createOpenAI(settings).responses('gpt-6-sol')),
  bridge('openai.chat', (settings) => createOpenAI(settings).chat('gpt-6-sol'), { signedReasoning: false }),
  bridge('openai-compatible', (settings) => createOpenAICompatible({ name: 'local', ...settings })('llama'), {
    signedReasoning: false,
  }),
];
