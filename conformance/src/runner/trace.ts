import { type DescMessage, type MessageShape, toJson } from '@bufbuild/protobuf';

export interface TraceEntry {
  readonly atMs: number;
  /** `>` left the runner, and `<` reached it. */
  readonly direction: '>' | '<';
  /** The RPC or the HTTP request. */
  readonly call: string;
  /** Built on demand, since most traces are never shown. */
  readonly body: () => unknown;
}

/** What one case sent and received, in order. It never holds a header. */
export class Trace {
  readonly entries: TraceEntry[] = [];
  /** Secrets that the case learned, which no report may show. */
  readonly secrets: string[] = [];
  readonly #startedAt = performance.now();
  #calls = 0;

  /** Numbers a call, so that the lines of calls that overlap can be told apart. */
  nextCall(): number {
    return ++this.#calls;
  }

  conceal(secret: string): void {
    if (secret) this.secrets.push(secret);
  }

  note(direction: TraceEntry['direction'], call: string, body: unknown): void {
    this.#add(direction, call, () => body);
  }

  message<D extends DescMessage>(
    direction: TraceEntry['direction'],
    call: string,
    desc: D,
    value: MessageShape<D>,
  ): void {
    this.#add(direction, call, () => toJson(desc, value));
  }

  #add(direction: TraceEntry['direction'], call: string, body: () => unknown): void {
    this.entries.push({ atMs: Math.round(performance.now() - this.#startedAt), direction, call, body });
  }
}
