import type { Completion, FinishReason, ModelChunk, Part, Rejection, RejectionReason, Usage } from '#proto';

// These are literals rather than `create()` calls because a reply makes one per network read.

export interface TokenCounts {
  /** Excludes cached tokens. */
  readonly input?: number | null;
  readonly output?: number | null;
  readonly cacheRead?: number | null;
  readonly cacheWrite?: number | null;
}

const tokens = (count: number | null | undefined): bigint =>
  count && Number.isSafeInteger(count) && count > 0 ? BigInt(count) : 0n;

/** Counts that are missing, negative or not whole become zero. */
export function usageOf({ input, output, cacheRead, cacheWrite }: TokenCounts): Usage {
  const usage: Usage = { $typeName: 'fenceline.v1.Usage', inputTokens: tokens(input), outputTokens: tokens(output) };
  if (cacheRead) usage.cacheReadTokens = tokens(cacheRead);
  if (cacheWrite) usage.cacheWriteTokens = tokens(cacheWrite);
  return usage;
}

const part = (kind: Part['kind']): Part => ({ $typeName: 'fenceline.v1.Part', kind });

export const parts = {
  text: (value: string): Part => part({ case: 'text', value }),
  reasoning: (value: string): Part => part({ case: 'reasoning', value }),
  hosted: (name: string): Part => part({ case: 'hosted', value: name }),
  /** `inputJson` is the model's own text, valid or not; none at all means no arguments. */
  toolCall: (tool: string, inputJson: string, providerId = ''): Part =>
    part({
      case: 'toolCall',
      value: { $typeName: 'fenceline.v1.ToolCall', id: '', tool, inputJson: inputJson || '{}', providerId },
    }),
};

export const rejection = (
  reason: RejectionReason,
  message: string,
  { retryAfterMs = 0, contentRefused = false } = {},
): Rejection => ({ $typeName: 'fenceline.v1.Rejection', reason, message, retryAfterMs, contentRefused });

const chunk = (kind: ModelChunk['kind']): ModelChunk => ({ $typeName: 'fenceline.v1.ModelChunk', kind });

export const chunks = {
  text: (value: string): ModelChunk => chunk({ case: 'textDelta', value }),
  thinking: (value: string): ModelChunk => chunk({ case: 'thinkingDelta', value }),
  part: (value: Part): ModelChunk => chunk({ case: 'part', value }),
  usage: (value: Usage): ModelChunk => chunk({ case: 'usage', value }),
  rejected: (value: Rejection): ModelChunk => chunk({ case: 'rejected', value }),
  done(finishReason: FinishReason, usage: Usage): ModelChunk {
    const value: Completion = { $typeName: 'fenceline.v1.Completion', finishReason, usage };
    return chunk({ case: 'done', value });
  },
};
