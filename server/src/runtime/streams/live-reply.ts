import type { Part } from '#proto';
import { clip } from '../../clip.js';
import { partOf } from '../../loop/messages.js';

export interface Piece {
  readonly thinking: boolean;
  readonly text: string;
  /** Its offset among the pieces of its kind. */
  readonly start: number;
}

/** Escaped as JSON, a piece still fits in one notification. */
const MAX_PIECE_CHARS = 1024;

/** The deltas of the attempt in flight. Every stream reads this one list from its own position. */
export class LiveReply {
  readonly pieces: Piece[] = [];
  private readonly lengths = [0, 0];
  /** The first half of a surrogate pair, of each kind, held until the second arrives. */
  private readonly halves = ['', ''];

  constructor(readonly requestId: string) {}

  get chars(): number {
    return (this.lengths[0] ?? 0) + (this.lengths[1] ?? 0);
  }

  add(thinking: boolean, delta: string): void {
    const kind = Number(thinking);
    const joined = this.halves[kind] + delta;
    const whole = clip(`${joined} `, joined.length);
    this.halves[kind] = joined.slice(whole.length);
    for (let rest = whole.toWellFormed(); rest; ) {
      const text = clip(rest, MAX_PIECE_CHARS);
      const start = this.lengths[kind] ?? 0;
      this.pieces.push({ thinking, text, start });
      this.lengths[kind] = start + text.length;
      rest = rest.slice(text.length);
    }
  }

  /** Everything shown so far, with neighbours of one kind joined. */
  parts(): Part[] {
    const parts: Part[] = [];
    for (const { thinking, text } of this.pieces) {
      const kind = thinking ? 'reasoning' : 'text';
      const last = parts.at(-1)?.kind;
      if (last?.case === kind) last.value += text;
      else parts.push(partOf({ case: kind, value: text }));
    }
    return parts;
  }
}
