/** Holds an adapter to the contract. Whatever throws here makes the attempt's outcome unknown. */
import { FinishReason, type ModelChunk, type Part, type Usage } from '#proto';
import { textOf } from '../../loop/messages.js';
import type { ModelOutcome } from '../../loop/model-outcome.js';
import type { LiveReply } from '../streams/live-reply.js';

const MAX_PARTS = 2048;
const MAX_CHARS = 64 * 1024 * 1024;

export class ReplyReader {
  hasContent = false;
  usage?: Usage;
  private readonly parts: Part[] = [];
  private partChars = 0;

  constructor(private readonly live: LiveReply) {}

  isContent({ kind }: ModelChunk): boolean {
    return kind.case !== 'usage' && kind.case !== 'rejected';
  }

  /** Returns the outcome on a terminal chunk. */
  read(chunk: ModelChunk): ModelOutcome | undefined {
    const { kind } = chunk;
    this.hasContent ||= this.isContent(chunk);
    switch (kind.case) {
      case 'textDelta':
      case 'thinkingDelta':
        if (this.live.chars + kind.value.length > MAX_CHARS) throw tooLarge();
        this.live.add(kind.case === 'thinkingDelta', kind.value);
        return undefined;
      case 'part':
        this.partChars += charsOf(kind.value);
        if (this.parts.push(kind.value) > MAX_PARTS || this.partChars > MAX_CHARS) throw tooLarge();
        return undefined;
      case 'usage':
        this.usage = kind.value;
        return undefined;
      case 'done':
        this.usage = kind.value.usage ?? this.usage;
        return { kind: 'reply', parts: this.parts, done: { ...kind.value, usage: this.usage } };
      case 'rejected':
        if (this.hasContent) throw new Error(`The reply broke off: ${kind.value.message}`);
        return { kind: 'rejected', rejection: kind.value };
      default:
        throw new Error('The adapter sent a chunk of no known kind');
    }
  }
}

export function checkReply({ parts, done }: ModelOutcome & { kind: 'reply' }, live: LiveReply): void {
  if (parts.length > MAX_PARTS) throw tooLarge();
  if (!done.finishReason || !(done.finishReason in FinishReason)) throw new Error('The reply has no finish reason');
  const foreign = parts.find(({ kind }) => !kind.case || kind.case === 'attachment' || kind.case === 'toolResult');
  if (foreign) throw new Error(`A reply cannot hold a part of kind ${foreign.kind.case ?? 'none'}`);
  const texts = [textOf(parts).toWellFormed(), textOf(parts, 'reasoning').toWellFormed()];
  if (!live.pieces.every(({ thinking, text, start }) => texts[Number(thinking)]?.startsWith(text, start))) {
    throw new Error("The reply's parts do not begin with its deltas");
  }
}

function charsOf({ kind }: Part): number {
  if (kind.case === 'toolCall') return kind.value.inputJson.length + kind.value.tool.length;
  return typeof kind.value === 'string' ? kind.value.length : 0;
}

const tooLarge = (): Error => new Error(`The reply has more than ${MAX_PARTS} parts or ${MAX_CHARS} characters`);
