import type {
  LanguageModelV3FinishReason,
  LanguageModelV3StreamPart,
  LanguageModelV3Usage,
  SharedV3ProviderMetadata,
} from '@ai-sdk/provider';
import { FinishReason } from '#proto';
import { isObject, tryParse } from '../../json.js';
import { parts, type TokenCounts } from '../kit/chunks.js';
import { classify } from '../kit/rejections.js';
import type { Reply } from '../kit/reply.js';

/** A stream that was cut off still ends in `finish`, with a reason that is not among these. */
const FINISHES: Partial<Record<LanguageModelV3FinishReason['unified'], FinishReason>> = {
  stop: FinishReason.COMPLETE,
  'tool-calls': FinishReason.COMPLETE,
  length: FinishReason.TRUNCATED,
  'content-filter': FinishReason.REFUSED,
};

function finishOf({ unified, raw }: LanguageModelV3FinishReason, provider: string): FinishReason | undefined {
  if (raw === 'pause_turn') return FinishReason.PAUSED;
  // Responses gives a reason only for an incomplete reply, which the SDK passes as whole if it holds a call.
  if (provider === 'openai.responses' && raw && unified === 'tool-calls') return FinishReason.TRUNCATED;
  return FINISHES[unified];
}

interface Block {
  readonly kind: 'text' | 'reasoning' | 'toolCall';
  readonly tool?: string;
  readonly id: string;
  text: string;
  metadata?: SharedV3ProviderMetadata;
}

/** Reads an AI SDK stream. Parts wait for the end, since some providers close blocks out of order. */
export function reader(reply: Reply, provider: string): (part: LanguageModelV3StreamPart) => void {
  const blocks: Block[] = [];
  const streamedCalls = new Set<string>();

  function update(
    kind: Block['kind'],
    part: { id: string; providerMetadata?: SharedV3ProviderMetadata },
    delta = '',
  ): void {
    const block = blocks.findLast((block) => block.kind === kind && block.id === part.id);
    if (!block) throw new Error(`The AI SDK sent ${kind} that it had not started`);
    block.text += delta;
    block.metadata = part.providerMetadata ?? block.metadata;
  }

  return (part) => {
    switch (part.type) {
      case 'text-start':
      case 'reasoning-start': {
        const kind = part.type === 'text-start' ? 'text' : 'reasoning';
        return void blocks.push({ kind, id: part.id, text: '', metadata: part.providerMetadata });
      }
      case 'text-delta':
        update('text', part, part.delta);
        return reply.text(part.delta);
      case 'reasoning-delta':
        update('reasoning', part, part.delta);
        return reply.thinking(part.delta);
      case 'text-end':
      case 'reasoning-end':
        return update(part.type === 'text-end' ? 'text' : 'reasoning', part);
      case 'tool-call': {
        const { toolName: tool, toolCallId: id, input: text, providerMetadata: metadata } = part;
        // The SDK parses and prints Anthropic input that comes whole, and calls that OpenAI wraps in `parallel`.
        const reprinted =
          provider === 'anthropic.messages' ? !streamedCalls.has(id) : metadata?.openai?.parallelToolCall;
        if (reprinted && isUnsafe(tryParse(text)))
          return reply.fail(`The AI SDK may have rounded a number for ${tool}`);
        if (!part.providerExecuted) blocks.push({ kind: 'toolCall', tool, id, text, metadata });
        return;
      }
      case 'tool-input-delta':
        streamedCalls.add(part.id);
        return reply.alive();
      case 'error':
        return report(reply, part.error);
      case 'finish': {
        const reason = finishOf(part.finishReason, provider);
        if (!reason) {
          reply.usage(countsOf(part.usage));
          return reply.fail(
            `The provider did not finish its reply (${part.finishReason.raw ?? part.finishReason.unified})`,
          );
        }
        for (const block of blocks) emit(reply, block);
        return reply.done(reason, countsOf(part.usage));
      }
    }
  };
}

const isUnsafe = (value: unknown): boolean =>
  typeof value === 'object'
    ? Object.values(value ?? {}).some(isUnsafe)
    : typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;

function emit(reply: Reply, { kind, tool = '', id, text, metadata }: Block): void {
  const opaque = metadata && JSON.stringify(metadata);
  if (kind === 'toolCall') reply.part(parts.toolCall(tool, text, id), opaque);
  else if (text || kind === 'reasoning') reply.part(parts[kind](text), opaque);
}

const countsOf = ({ inputTokens, outputTokens }: LanguageModelV3Usage): TokenCounts => {
  const { total = 0, cacheRead = 0, cacheWrite = 0, noCache = total - cacheRead - cacheWrite } = inputTokens;
  return { input: noCache, output: outputTokens.total, cacheRead, cacheWrite };
};

/** An error event from the provider is a rejection. The SDK's own failures to read a stream are not. */
export function report(reply: Reply, error: unknown): void {
  const body = isObject(error) ? error.responseBody : undefined;
  // A provider package may wrap its own parse error, named `AI_…`, as though the provider had sent it.
  if (error instanceof Error && (!body || /"name":"AI_/.test(String(body)))) reply.fail(error);
  else reply.reject(classify(body ?? error));
}
