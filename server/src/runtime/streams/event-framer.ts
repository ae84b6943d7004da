import type { Entry } from '#log';
import type { Part, RunFrame } from '#proto';
import { clip } from '../../clip.js';
import { type EventKind, eventsOf, shownBy } from '../../loop/events.js';
import { formatCursor, type Position } from './cursor.js';
import type { LiveReply } from './live-reply.js';

/** At three bytes a character, well under gRPC's 4 MiB. */
const MAX_DELTA_CHARS = 256 * 1024;

export const frameOf = (kind: RunFrame['kind'], cursor = ''): RunFrame => ({
  $typeName: 'fenceline.v1.RunFrame',
  cursor,
  kind,
});

/**
 * Turns log entries and live deltas into one run's event frames. Both are measured against the
 * same position, so text that was sent live is never replayed, and text that was missed is.
 */
export class EventFramer {
  /** Ready to send, oldest first. */
  readonly frames: RunFrame[] = [];
  /** The run's last event has been framed or skipped. */
  finished = false;
  private live?: LiveReply;
  private nextPiece = 0;

  constructor(
    private readonly turn: number,
    private readonly tag: string,
    private readonly position: Position,
  ) {}

  addEntry(seq: number, { records }: Entry): void {
    const { position } = this;
    const skipped = seq === position.seq ? position.ordinal : 0;
    let ordinal = 0;
    for (const record of records) {
      if (record.turn !== this.turn) continue;
      if (ordinal >= skipped) this.replay(shownBy(record));
      for (const event of eventsOf(record)) {
        if (++ordinal <= skipped) continue;
        position.seq = seq;
        position.ordinal = ordinal;
        position.text = 0;
        position.thinking = 0;
        this.push(event);
      }
      this.finished ||= record.kind.case === 'runFinished';
    }
  }

  /** Frames the next stretch of unsent deltas as one. Returns false if there is none. */
  addLive(live: LiveReply): boolean {
    if (live !== this.live) {
      this.live = live;
      this.nextPiece = 0;
    }
    const first = live.pieces[this.nextPiece];
    if (!first) return false;
    let text = '';
    for (
      let piece: typeof first | undefined = first;
      piece?.thinking === first.thinking && text.length < MAX_DELTA_CHARS;
    ) {
      text += piece.text;
      piece = live.pieces[++this.nextPiece];
    }
    this.addDelta(first.thinking ? 'thinking' : 'text', text, first.start);
    return true;
  }

  private replay(parts: readonly Part[]): void {
    const starts = { text: 0, thinking: 0 };
    for (const { kind } of parts) {
      if (kind.case !== 'text' && kind.case !== 'reasoning') continue;
      const stream = kind.case === 'text' ? 'text' : 'thinking';
      this.addDelta(stream, kind.value, starts[stream]);
      starts[stream] += kind.value.length;
    }
  }

  private addDelta(stream: 'text' | 'thinking', text: string, start: number): void {
    const { position } = this;
    while (position[stream] < start + text.length) {
      const delta = clip(text.slice(position[stream] - start), MAX_DELTA_CHARS);
      position[stream] += delta.length;
      this.push({
        case: stream === 'text' ? 'textDelta' : 'thinking',
        value: { $typeName: 'fenceline.v1.Delta', delta },
      });
    }
  }

  private push(kind: EventKind): void {
    const event = { $typeName: 'fenceline.v1.AgentEvent', kind } as const;
    this.frames.push(frameOf({ case: 'event', value: event }, formatCursor(this.tag, this.position)));
  }
}
