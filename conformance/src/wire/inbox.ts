import type { Trial } from '../runner/trial.js';

/** Reads a stream in the background, so that a case can act while it is open. */
export class Inbox<T> {
  readonly items: T[] = [];
  ended = false;
  /** Why the stream failed, if it did. */
  error: unknown;
  readonly #dropped = new AbortController();
  #waiters: (() => void)[] = [];

  constructor(
    protected readonly trial: Trial,
    open: (options: { signal: AbortSignal }) => AsyncIterable<T>,
  ) {
    void this.#read(open({ signal: this.#dropped.signal }));
  }

  /** Waits until `look` finds something. Gives `undefined` if the stream ends first. */
  async watch<Found>(what: string, look: () => Found | undefined): Promise<Found | undefined> {
    this.trial.awaiting = what;
    while (look() === undefined && !this.ended) await new Promise<void>((wake) => this.#waiters.push(wake));
    this.trial.signal.throwIfAborted();
    this.trial.awaiting = undefined;
    return look();
  }

  /** Waits for the stream to end, well or badly. */
  async settled(): Promise<void> {
    await this.watch('the end of the stream', () => undefined);
  }

  /** Waits for the stream to end, and throws its error if it has one. */
  async closed(): Promise<void> {
    await this.settled();
    if (this.error) throw this.error;
  }

  /** Hangs up, as a caller that crashed would. */
  async drop(): Promise<void> {
    this.#dropped.abort();
    await this.settled();
  }

  async #read(stream: AsyncIterable<T>): Promise<void> {
    try {
      for await (const item of stream) {
        this.items.push(item);
        this.#wake();
      }
    } catch (error) {
      this.error = error;
    }
    this.ended = true;
    this.#wake();
  }

  #wake(): void {
    for (const wake of this.#waiters.splice(0)) wake();
  }
}

export async function collect<T>(stream: AsyncIterable<T>): Promise<T[]> {
  const items: T[] = [];
  for await (const item of stream) items.push(item);
  return items;
}
