import { setTimeout as sleep } from 'node:timers/promises';
import { create } from '@bufbuild/protobuf';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import {
  FinishReason,
  type Message,
  type ModelChunk,
  ModelInfoSchema,
  type Prompt,
  RejectionReason,
  Role,
  Thinking,
} from '#proto';
import { MAX_TIMER_MS } from '../timing.js';
import { chunks, parts, rejection, usageOf } from './kit/chunks.js';
import type { Model } from './model.js';

const count = z.int().min(0).max(MAX_TIMER_MS);
const reasons = Object.keys(RejectionReason).filter((name) => /^[A-Z]/.test(name) && name !== 'UNSPECIFIED');

export const stepSchema = z.strictObject({
  thinking: z.string().optional(),
  text: z.string().optional(),
  toolCalls: z
    .array(
      z.strictObject({
        tool: z.string(),
        input: z.unknown().optional(),
        inputJson: z.string().optional(),
        id: z.string().optional(),
      }),
    )
    .optional(),
  delayMs: count.optional(),
  deltaDelayMs: count.optional(),
  finish: z.enum(['complete', 'truncated', 'refused', 'paused']).optional(),
  usage: z
    .strictObject({ inputTokens: count, outputTokens: count, cacheReadTokens: count, cacheWriteTokens: count })
    .partial()
    .optional(),
  fail: z
    .strictObject({
      code: z.enum(['cut', ...reasons.map((name) => name.toLowerCase())]),
      times: count.optional(),
      retryAfterMs: count.optional(),
    })
    .optional(),
  echo: z.literal('history').optional(),
});
const paramsSchema = z.object({ script: z.array(stepSchema).optional() });
/** So that a long script is not parsed again for each of its steps. */
const parsedParams = new LRUCache<string, z.ZodSafeParseResult<z.output<typeof paramsSchema>>>({
  max: 16,
  memoMethod: (json) => paramsSchema.safeParse(JSON.parse(json)),
});

export type ScriptStep = z.input<typeof stepSchema>;

export interface ScriptedOptions {
  /** Played when the agent's `params` have no `script`. */
  readonly script?: readonly ScriptStep[];
  /** Gives it a window, so that sessions compact. */
  readonly maxInputTokens?: number;
}

/** A model that needs no key: each turn plays `params.script` from its start, and then it echoes. */
export function scripted({ script = [], maxInputTokens }: ScriptedOptions = {}): Model {
  const accepts = ['image/png', 'image/jpeg', 'image/gif', 'image/webp', 'application/pdf'];
  return {
    info: create(ModelInfoSchema, { name: 'scripted', adapter: 'scripted', accepts, maxInputTokens }),
    paramsProblem,
    async *send({ prompt, attempt }, context, { signal } = {}) {
      const json = prompt.paramsJson || '{}';
      const problem = paramsProblem(json);
      const step = (parsedParams.memo(json).data?.script ?? script)[stepNumber(prompt)];
      if (problem) yield chunks.rejected(rejection(RejectionReason.PROVIDER_ERROR, problem));
      else if ((await context.fence()).ok) yield* play(step ?? { text: echo(prompt) }, prompt, attempt, signal);
      else yield chunks.rejected(rejection(RejectionReason.STALE_EPOCH, 'The fence did not pass'));
    },
  };
}

function paramsProblem(json: string): string | undefined {
  const { error } = parsedParams.memo(json);
  return error && `Invalid script: ${z.prettifyError(error)}`;
}

async function* play(
  step: ScriptStep,
  prompt: Prompt,
  attempt: number,
  signal?: AbortSignal,
): AsyncGenerator<ModelChunk> {
  const failure = step.fail && attempt <= (step.fail.times ?? attempt) ? step.fail : undefined;
  if (step.delayMs) await sleep(step.delayMs, undefined, { signal });
  if (failure && failure.code !== 'cut') {
    const reason = RejectionReason[failure.code.toUpperCase() as keyof typeof RejectionReason];
    yield chunks.rejected(rejection(reason, `The script fails with ${failure.code}`, failure));
    return;
  }
  const { inputTokens: input = 10, outputTokens: output = 5, cacheReadTokens, cacheWriteTokens } = step.usage ?? {};
  const known = { input, cacheRead: cacheReadTokens, cacheWrite: cacheWriteTokens };
  yield chunks.usage(usageOf(known));

  async function* speak(text: string, delta: (text: string) => ModelChunk): AsyncGenerator<ModelChunk> {
    for (const piece of step.deltaDelayMs ? text.split(/(?<=\s)(?=\S)/) : [text]) {
      yield delta(piece);
      if (step.deltaDelayMs) await sleep(step.deltaDelayMs, undefined, { signal });
    }
  }
  if (step.thinking && prompt.thinking !== Thinking.OFF) {
    yield* speak(step.thinking, chunks.thinking);
    yield chunks.part(parts.reasoning(step.thinking));
  }
  const text = step.echo ? JSON.stringify(prompt.messages.map(describe)) : step.text;
  if (text) {
    yield* speak(text, chunks.text);
    yield chunks.part(parts.text(text));
  }
  if (failure) throw new Error('The script cuts the stream');
  for (const { tool, input = {}, inputJson = JSON.stringify(input), id } of step.toolCalls ?? []) {
    yield chunks.part(parts.toolCall(tool, inputJson, id));
  }
  const finish = FinishReason[(step.finish ?? 'complete').toUpperCase() as keyof typeof FinishReason];
  yield chunks.done(finish, usageOf({ ...known, output }));
}

/** The replies so far in this turn; none for a summary, which no script covers. */
function stepNumber({ messages, summary }: Prompt): number {
  if (summary) return -1;
  const turn = messages.slice(messages.findLastIndex(({ role }) => role === Role.USER) + 1);
  return turn.filter(({ role }) => role === Role.ASSISTANT).length;
}

function echo({ messages, summary }: Prompt): string {
  const last = messages.at(-1);
  const text = last ? describe(last).text : '';
  return summary ? text.slice(0, 200) : text;
}

function describe({ role, parts: content }: Message): { role: string; text: string } {
  const texts = content.map(({ kind }) => {
    if (kind.case !== 'toolResult') return kind.case === 'text' ? kind.value : '';
    const { outcome } = kind.value;
    if (outcome.case === 'error') return outcome.value.message;
    return outcome.value?.startsWith('"') ? (JSON.parse(outcome.value) as string) : outcome.value;
  });
  return { role: Role[role].toLowerCase(), text: texts.join('') };
}
