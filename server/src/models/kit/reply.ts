import type { FinishReason, ModelChunk, Part, Rejection, Usage } from '#proto';
import { messageOf } from '../../errors.js';
import { scrub } from '../../redact.js';
import type { ModelContext } from '../model.js';
import { chunks, type TokenCounts, usageOf } from './chunks.js';

const HEARTBEAT_MS = 250;

/** A part waits in the queue until its opaque block is stored. */
type Queued = ModelChunk | Promise<ModelChunk>;

/**
 * The writing end of one reply. It keeps the contract's rules, so that adapters need not:
 * one terminal chunk, no rejection after content, opaque blocks stored before their parts, and
 * no secret in a message. Calls after the end are ignored.
 */
export class Reply {
  readonly #context: ModelContext;
  readonly #secrets: readonly string[];
  readonly #queue: Queued[] = [];
  #usage: Usage | undefined;
  #hasContent = false;
  #ended = false;
  #failure: Error | undefined;
  #wake: (() => void) | undefined;
  #nextHeartbeatAt = 0;

  constructor(context: ModelContext, secrets: readonly string[] = []) {
    this.#context = context;
    this.#secrets = secrets;
  }

  get ended(): boolean {
    return this.#ended;
  }

  /** Deltas that arrive before the reader's next turn reach it as one chunk; none waits for another. */
  text(delta: string): void {
    if (delta && !this.#extend('textDelta', delta)) this.#content(chunks.text(delta));
  }

  thinking(delta: string): void {
    if (delta && !this.#extend('thinkingDelta', delta)) this.#content(chunks.thinking(delta));
  }

  /** `opaque` is JSON text that a later request needs in order to replay the part. */
  part(part: Part, opaque?: string): void {
    if (this.#ended) return;
    this.#content(opaque === undefined ? chunks.part(part) : this.#store(part, opaque));
  }

  /** The totals so far. They count even if the reply never finishes. */
  usage(counts: TokenCounts): void {
    this.#usage = usageOf(counts);
    this.#push(chunks.usage(this.#usage));
  }

  /** Tells the host's deadlines that the provider is at work on something that has no deltas, such as tool input. */
  alive(): void {
    if (this.#queue.length > 0 || performance.now() < this.#nextHeartbeatAt) return;
    this.#nextHeartbeatAt = performance.now() + HEARTBEAT_MS;
    this.#push(chunks.usage(this.#usage ?? usageOf({})));
  }

  done(finish: FinishReason, counts?: TokenCounts): void {
    this.#push(chunks.done(finish, counts ? usageOf(counts) : (this.#usage ?? usageOf({}))));
    this.#ended = true;
  }

  /** After content the request was served, so the outcome is unknown instead. */
  reject(rejection: Rejection): void {
    if (this.#hasContent) this.fail(rejection.message);
    this.#push(chunks.rejected({ ...rejection, message: scrub(rejection.message, this.#secrets) }));
    this.#ended = true;
  }

  /** Ends the reply with an unknown outcome. Only the message is kept, since SDK errors hold request headers. */
  fail(error: unknown): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#failure = new Error(scrub(messageOf(error), this.#secrets));
    this.#wake?.();
  }

  /** The reading end: the next chunk, or undefined after the last. */
  async read(): Promise<ModelChunk | undefined> {
    if (this.#queue.length === 0 && !this.#ended) {
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
      this.#wake = undefined;
    }
    const next = this.#queue.shift();
    if (!next && this.#failure) throw this.#failure;
    return next;
  }

  #extend(kind: 'textDelta' | 'thinkingDelta', delta: string): boolean {
    const last = this.#queue.at(-1);
    if (this.#ended || !last || last instanceof Promise || last.kind.case !== kind) return false;
    last.kind.value += delta;
    return true;
  }

  #store(part: Part, opaque: string): Promise<ModelChunk> {
    const stored = this.#context
      .put(Buffer.from(opaque), 'application/json')
      .then((ref) => chunks.part({ ...part, opaque: ref }));
    // The reader sees a failure when it gets this far, which it may never do.
    stored.catch(() => {});
    return stored;
  }

  #content(chunk: Queued): void {
    this.#hasContent = true;
    this.#push(chunk);
  }

  #push(chunk: Queued): void {
    if (this.#ended) return;
    this.#queue.push(chunk);
    this.#wake?.();
  }
}
