import type { JSONObject, LanguageModelV3, SharedV3ProviderOptions } from '@ai-sdk/provider';
import { ConfigError } from '#client';
import type { Thinking } from '#proto';
import { generationOf, thinkingFields } from '../anthropic/generations.js';
import { effortOf, reasons, showsThinking } from '../openai/generations.js';

/** The provider options that a request needs, given its thinking setting. */
export type Tuning = (model: string, thinking: Thinking, maxOutputTokens?: number) => SharedV3ProviderOptions;

const anthropic: Tuning = (model, level, maxOutputTokens) => {
  const generation = generationOf(model);
  const { thinking, effort } = thinkingFields(generation, level, maxOutputTokens ?? generation.defaultMaxTokens);
  const { budget_tokens: budgetTokens, ...rest } = thinking ?? {};
  const options: JSONObject = { cacheControl: { type: 'ephemeral' }, effort };
  return { anthropic: thinking ? { ...options, thinking: { ...rest, budgetTokens } } : options };
};

const openaiChat: Tuning = (model, thinking) => ({ openai: { reasoningEffort: effortOf(model, thinking) } });

const openaiResponses: Tuning = (model, thinking) => ({
  openai: {
    // Otherwise the history goes out as references to responses that OpenAI keeps for a limited time.
    store: false,
    reasoningEffort: effortOf(model, thinking),
    reasoningSummary: reasons(model) && showsThinking(thinking) ? 'auto' : undefined,
  },
});

const compatible: Tuning = (model, thinking) => ({ openaiCompatible: { reasoningEffort: effortOf(model, thinking) } });

/**
 * The routes that pass the contract suite, by `model.provider`. Add one only with its test.
 * `@ai-sdk/google` is left out because it continues a long reply with a second request.
 */
const QUALIFIED = new Map([
  ['anthropic.messages', anthropic],
  ['openai.responses', openaiResponses],
  ['openai.chat', openaiChat],
]);

/** This package takes its provider name from the user, so it is known by its class. */
const isCompatible = (model: LanguageModelV3): boolean =>
  model?.constructor?.name.endsWith('OpenAICompatibleChatLanguageModel');

/** By default that package asks for no usage, and a run's token budget would never run out. No call option does it. */
export function countingTokens(model: LanguageModelV3 & { config?: { includeUsage?: boolean } }): LanguageModelV3 {
  if (isCompatible(model) && model.config) model.config.includeUsage ??= true;
  return model;
}

/** Throws unless the model is known to send through the `fetch` that it is given. */
export function qualify(model: LanguageModelV3): Tuning {
  const tuning = isCompatible(model) ? compatible : QUALIFIED.get(model?.provider);
  if (tuning && model.specificationVersion === 'v3') return tuning;
  throw new ConfigError(
    'transport_fence_unsupported',
    `The AI SDK provider ${model?.provider} (specification ${model?.specificationVersion}) is not known to send ` +
      `through the fenced fetch. These are, at v3: ${[...QUALIFIED.keys()].join(', ')} and @ai-sdk/openai-compatible`,
  );
}
