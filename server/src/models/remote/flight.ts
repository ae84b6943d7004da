import { type Completion, LookupStatus, type ModelChunk, type Part } from '#proto';
import { failed, type Model, type ModelContext, type ModelRequest, type Result } from '../model.js';
import { Blocks } from './blocks.js';

/** What is left of a request once the model is done with it. */
export type Outcome =
  | { readonly status: LookupStatus.FOUND; readonly parts: Part[]; readonly done: Completion; readonly blocks: Blocks }
  | { readonly status: LookupStatus.NOT_FOUND_FINAL | LookupStatus.UNKNOWN };

/** One request in progress. It reads the model at the model's pace, whether or not a host is listening. */
export class Flight {
  /** Never rejects. */
  readonly outcome: Promise<Outcome>;
  readonly #host: ModelContext;
  readonly #blocks = new Blocks();
  readonly #stop = new AbortController();
  /** Chunks that the host has yet to take; unset once it has left. */
  #unsent: ModelChunk[] | undefined = [];
  #wake = (): void => {};

  constructor(model: Model, request: ModelRequest, host: ModelContext) {
    this.#host = host;
    this.outcome = this.#read(model, request).catch((error) => {
      this.stop(error);
      return { status: LookupStatus.UNKNOWN };
    });
  }

  /** Closes the provider's connection, and fails the host's stream with `reason`. */
  stop(reason: unknown): void {
    this.#stop.abort(reason);
    this.#wake();
  }

  /** The reply as the host may see it: each block is put before the part that names it. */
  async *chunks(): AsyncIterable<ModelChunk> {
    try {
      while (this.#unsent) {
        if (this.#unsent.length === 0) {
          this.#stop.signal.throwIfAborted();
          await new Promise<void>((resolve) => {
            this.#wake = resolve;
          });
        }
        for (const chunk of this.#unsent?.splice(0) ?? []) {
          const { kind } = chunk;
          if (kind.case === 'part' && kind.value.opaque) {
            yield { ...chunk, kind: { case: 'part', value: await this.#blocks.putFor(kind.value, this.#host) } };
          } else {
            yield chunk;
          }
          if (kind.case === 'done' || kind.case === 'rejected') return;
        }
      }
    } finally {
      this.detach();
    }
  }

  /** The host has stopped listening; the request goes on. */
  detach(): void {
    this.#unsent = undefined;
    this.#wake();
  }

  async #read(model: Model, request: ModelRequest): Promise<Outcome> {
    const parts: Part[] = [];
    let hadContent = false;
    for await (const chunk of model.send(request, this.#context(), { signal: this.#stop.signal })) {
      if (!this.#stop.signal.aborted) this.#unsent?.push(chunk);
      this.#wake();
      const { kind } = chunk;
      if (kind.case === 'done') return { status: LookupStatus.FOUND, parts, done: kind.value, blocks: this.#blocks };
      if (kind.case === 'rejected') return { status: hadContent ? LookupStatus.UNKNOWN : LookupStatus.NOT_FOUND_FINAL };
      if (kind.case === 'part') parts.push(kind.value);
      hadContent ||= kind.case !== 'usage';
    }
    throw new Error('the reply ended before it was complete');
  }

  #context(): ModelContext {
    const host = this.#host;
    // Without an answer the model must send nothing, but the host has to hear the real cause.
    const giveUp = (error: unknown): Result<never, 'stale_epoch'> => {
      this.stop(error);
      return failed('stale_epoch');
    };
    return {
      sessionId: host.sessionId,
      epoch: host.epoch,
      fence: () => host.fence().catch(giveUp),
      read: (ref) => host.read(ref).catch(giveUp),
      put: async (bytes, mediaType) => this.#blocks.keep(bytes, mediaType),
    };
  }
}
