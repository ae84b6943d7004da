import { Thinking } from '#proto';

/** Whether the name is one of OpenAI's hosted models, as opposed to a model on a compatible server. */
export const isOpenAiModel = (model: string): boolean => /^(gpt-\d|o\d)/.test(model);

/** Whether it is one of those, and takes reasoning settings. */
export const reasons = (model: string): boolean => isOpenAiModel(model) && !/^gpt-[34]|-chat/.test(model);

/** 0 means unknown. */
export const limitsOf = (model: string): { maxInputTokens: number; maxOutputTokens: number } =>
  /^gpt-6(\.\d+)?-sol/.test(model)
    ? { maxInputTokens: 922_000, maxOutputTokens: 128_000 }
    : { maxInputTokens: 0, maxOutputTokens: 0 };

export function effortOf(model: string, thinking: Thinking): string | undefined {
  if (isOpenAiModel(model) && !reasons(model)) return undefined;
  if (thinking === Thinking.HIGH) return 'high';
  if (thinking !== Thinking.OFF) return undefined;
  // Of OpenAI's models only these can stop reasoning; the rest refuse `none`.
  return !isOpenAiModel(model) || /^gpt-(5\.\d+(?![\w-]*(codex|pro))|6-(?!astra))/.test(model) ? 'none' : 'low';
}

export const showsThinking = (thinking: Thinking): boolean => thinking === Thinking.AUTO || thinking === Thinking.HIGH;
