import { Thinking } from '#proto';

export interface ThinkingFields {
  readonly thinking?: { readonly type: string; readonly display?: string; readonly budget_tokens?: number };
  readonly effort?: string;
}

/** What differs between Claude models. */
export interface Generation {
  /** 0 when unknown. */
  readonly contextTokens: number;
  readonly maxOutputTokens: number;
  readonly defaultMaxTokens: number;
  /** Thinks only when given a token budget. */
  readonly budgeted?: boolean;
  /** The least thinking that the model accepts. */
  readonly off: ThinkingFields;
}

const large = { contextTokens: 1_000_000, maxOutputTokens: 128_000, defaultMaxTokens: 64_000 };
const small = { contextTokens: 200_000, maxOutputTokens: 64_000, defaultMaxTokens: 32_000 };
const disabled = { thinking: { type: 'disabled' } };
const lowEffort = { effort: 'low' };

/** The first match wins. */
const GENERATIONS: readonly (readonly [RegExp, Generation])[] = [
  [/claude-(haiku|sonnet|opus)-4-5/, { ...small, budgeted: true, off: disabled }],
  [/claude-(sonnet|opus)-4(-[01])?($|-\d{8})/, { ...small, budgeted: true, off: disabled }],
  [/claude-((sonnet|opus)-(4-[678]|5(?!-\d\b))|haiku-5-5)/, { ...large, off: disabled }],
  [/claude-sonnet-5-5/, { ...large, off: { thinking: { type: 'between_tools' } } }],
  [/claude-(opus-5-[56]|sonnet-5-6|fable-5|mythos-5)/, { ...large, off: lowEffort }],
];

/** Taken to be newer than this table, and so always to think. */
const UNKNOWN: Generation = { contextTokens: 0, maxOutputTokens: 0, defaultMaxTokens: 32_000, off: lowEffort };

export const generationOf = (model: string): Generation =>
  GENERATIONS.find(([pattern]) => pattern.test(model))?.[1] ?? UNKNOWN;

const MIN_BUDGET = 1024;
const HIGH_BUDGET = 16_000;

export function thinkingFields(generation: Generation, thinking: Thinking, maxTokens: number): ThinkingFields {
  if (thinking === Thinking.UNSPECIFIED) return {};
  if (thinking === Thinking.OFF) return generation.off;
  const high = thinking === Thinking.HIGH;
  if (generation.budgeted) {
    // Thinking is paid for out of max_tokens, so half is left for the answer.
    const budget = Math.max(MIN_BUDGET, Math.min(HIGH_BUDGET, Math.floor(maxTokens / 2)));
    return high ? { thinking: { type: 'enabled', budget_tokens: budget } } : {};
  }
  // Without `display`, newer models stream empty thinking.
  return { thinking: { type: 'adaptive', display: 'summarized' }, effort: high ? 'high' : undefined };
}
