import type {
  ContentBlock,
  MessageDeltaUsage,
  RawContentBlockDelta,
  RawMessageStreamEvent,
  StopReason,
} from '@anthropic-ai/sdk/resources/messages';
import { FinishReason } from '#proto';
import { parts, type TokenCounts } from '../kit/chunks.js';
import { parseExact, printExact } from '../kit/exact-json.js';
import { extraJson, members, objectOr } from '../kit/json.js';
import { classify } from '../kit/rejections.js';
import type { Reply } from '../kit/reply.js';
import type { EventReader } from '../kit/transport.js';

/** Any other stop reason, such as `schema_enforcement_failed`, marks a reply that must not be used. */
const FINISHES: Partial<Record<StopReason, FinishReason>> = {
  end_turn: FinishReason.COMPLETE,
  stop_sequence: FinishReason.COMPLETE,
  tool_use: FinishReason.COMPLETE,
  max_tokens: FinishReason.TRUNCATED,
  model_context_window_exceeded: FinishReason.TRUNCATED,
  refusal: FinishReason.REFUSED,
  pause_turn: FinishReason.PAUSED,
};

interface OpenBlock {
  readonly block: ContentBlock;
  /** Never parsed here: the SDK's own helper would repair a cut-off call into a plausible one. */
  inputJson: string;
}

/** Most of a stream is text deltas with nothing to unescape, which this reads faster than JSON.parse. */
const PLAIN_DELTA = /^{"type":"content_block_delta","index":(\d+),"delta":{"type":"text_delta","text":"([^"\\]*)"} *}$/;

/** Reads a Messages stream. */
export function reader(reply: Reply): EventReader {
  const open = new Map<number, OpenBlock>();
  let counts: TokenCounts = {};
  let stopReason: StopReason | null = null;

  return (data) => {
    const plain = PLAIN_DELTA.exec(data);
    if (plain?.[2]) return extend(reply, opened(open, Number(plain[1])), { type: 'text_delta', text: plain[2] });
    const event = parseExact<RawMessageStreamEvent | { type: 'error' | 'ping' }>(data);
    switch (event.type) {
      case 'content_block_delta':
        return extend(reply, opened(open, event.index), event.delta);
      case 'content_block_start': {
        const block = event.content_block;
        open.set(event.index, { block, inputJson: '' });
        if (block.type === 'text') reply.text(block.text);
        if (block.type === 'thinking') reply.thinking(block.thinking);
        return;
      }
      case 'content_block_stop':
        finish(reply, opened(open, event.index));
        return void open.delete(event.index);
      case 'message_start':
        counts = counted(counts, event.message.usage);
        return reply.usage(counts);
      case 'message_delta':
        counts = counted(counts, event.usage);
        stopReason = event.delta.stop_reason ?? stopReason;
        return;
      case 'message_stop': {
        const reason = stopReason && FINISHES[stopReason];
        for (const block of open.values()) finish(reply, block);
        if (reason) return reply.done(reason, counts);
        reply.usage(counts);
        return reply.fail(`The provider gave up on its reply, with stop reason ${stopReason}`);
      }
      case 'ping':
        // Hidden thinking and long tool input send nothing else for minutes. Otherwise, pings alone are a stall.
        if ([...open.values()].some(({ block }) => block.type !== 'text')) reply.alive();
        return;
      case 'error':
        return reply.reject(classify(event));
    }
  };
}

function opened(open: Map<number, OpenBlock>, index: number): OpenBlock {
  const block = open.get(index);
  if (!block) throw new Error(`block ${index} is not open`);
  return block;
}

/** Counts are cumulative, and null where they have not changed. */
const counted = (before: TokenCounts, usage: Partial<MessageDeltaUsage> | undefined): TokenCounts => ({
  input: usage?.input_tokens ?? before.input,
  output: usage?.output_tokens ?? before.output,
  cacheRead: usage?.cache_read_input_tokens ?? before.cacheRead,
  cacheWrite: usage?.cache_creation_input_tokens ?? before.cacheWrite,
});

function extend(reply: Reply, open: OpenBlock, delta: RawContentBlockDelta): void {
  const { block } = open;
  if (delta.type === 'text_delta' && block.type === 'text') {
    block.text += delta.text;
    reply.text(delta.text);
  } else if (delta.type === 'input_json_delta') {
    open.inputJson += delta.partial_json;
    reply.alive();
  } else if (delta.type === 'thinking_delta' && block.type === 'thinking') {
    block.thinking += delta.thinking;
    reply.thinking(delta.thinking);
  } else if (delta.type === 'signature_delta' && block.type === 'thinking') {
    block.signature = (block.signature ?? '') + delta.signature;
  } else if (delta.type === 'citations_delta' && block.type === 'text') {
    block.citations = [...(block.citations ?? []), delta.citation];
  }
}

function finish(reply: Reply, { block, inputJson }: OpenBlock): void {
  if (block.type === 'text') {
    const { type: _, text, ...extra } = block;
    if (text) reply.part(parts.text(text), extraJson(extra));
  } else if (block.type === 'tool_use') {
    const { type: _, id, name, input, caller, ...extra } = block;
    const call = parts.toolCall(name, inputJson || printExact(input), id);
    reply.part(call, extraJson(caller?.type === 'direct' ? extra : { caller, ...extra }));
  } else if (block.type === 'thinking') {
    // Thinking that was cut off has no signature, and cannot be replayed.
    reply.part(parts.reasoning(block.thinking), block.signature ? printExact(block) : undefined);
  } else if (block.type === 'redacted_thinking') {
    reply.part(parts.reasoning(''), printExact(block));
  } else {
    const whole = inputJson && `{${members({ ...block, input: null })}"input":${objectOr(inputJson, '{}')}}`;
    reply.part(parts.hosted(block.type), whole || printExact(block));
  }
}
