import { type Completion, type ModelChunk, type Part, type Rejection, RejectionReason } from '#proto';
import { equal, ok, oneOf } from '../runner/expect.js';
import type { Trial } from '../runner/trial.js';
import { textOf } from '../wire/content.js';
import { Inbox } from '../wire/inbox.js';
import { describeError } from '../wire/traced.js';
import type { Context } from './context.js';
import type { UpstreamRequest } from './upstream.js';

/** One Send, seen from all three sides: its chunks, its context and the provider. */
export class Sending extends Inbox<ModelChunk> {
  constructor(
    trial: Trial,
    open: (options: { signal: AbortSignal }) => AsyncIterable<ModelChunk>,
    readonly sides: { requestId: string; context: Context; upstream: readonly UpstreamRequest[] },
  ) {
    super(trial, open);
  }

  get parts(): Part[] {
    return this.items.flatMap(({ kind }) => (kind.case === 'part' ? [kind.value] : []));
  }

  /** Usage chunks are left out, since they are allowed anywhere. */
  get kinds(): string[] {
    return this.items.map(({ kind }) => kind.case ?? 'empty').filter((kind) => kind !== 'usage');
  }

  deltas(type: 'textDelta' | 'thinkingDelta'): string {
    return this.items.map(({ kind }) => (kind.case === type ? kind.value : '')).join('');
  }

  /** Waits until the provider has the request. */
  async arrival(): Promise<UpstreamRequest> {
    await this.trial.until('a request to the provider', () => this.sides.upstream[0] ?? this.ended);
    const [request] = this.sides.upstream;
    ok('requests to the provider', request, '1', 0);
    return request;
  }

  requestsMade(expected: number): void {
    equal('requests to the provider', this.sides.upstream.length, expected);
  }

  /** Waits for a whole, well-formed reply that took one request. */
  async completion(): Promise<Completion> {
    const last = await this.#terminal('done');
    ok('the chunks', last?.case === 'done', 'deltas and parts, then done', this.kinds);
    const content = this.kinds.slice(0, -1);
    for (const kind of content) oneOf('a chunk before done', kind, ['textDelta', 'thinkingDelta', 'part']);
    for (const [deltas, whole] of [
      [this.deltas('textDelta'), textOf(this.parts)],
      [this.deltas('thinkingDelta'), textOf(this.parts, 'reasoning')],
    ] as const) {
      ok('the joined deltas', whole.startsWith(deltas), `a prefix of ${JSON.stringify(whole)}`, deltas);
    }
    this.requestsMade(1);
    return last.value;
  }

  /** Waits for a lone `rejected` chunk with one of `reasons`, after that many requests to the provider. */
  async rejection(reasons: readonly RejectionReason[], requests: number): Promise<Rejection> {
    const last = await this.#terminal('rejected');
    this.requestsMade(requests);
    ok('the chunks', last?.case === 'rejected' && this.kinds.length === 1, 'one rejected chunk', this.kinds);
    const name = (reason: RejectionReason): string => RejectionReason[reason];
    oneOf('the reason', name(last.value.reason), reasons.map(name));
    return last.value;
  }

  /** Waits for the stream to fail, as it must when the outcome is unknown. */
  async broken(): Promise<void> {
    await this.settled();
    this.requestsMade(1);
    const terminal = this.kinds.filter((kind) => kind === 'done' || kind === 'rejected');
    ok('the stream', this.error && terminal.length === 0, 'a failure, with no done or rejected chunk', this.kinds);
  }

  async #terminal(expected: string): Promise<ModelChunk['kind'] | undefined> {
    await this.settled();
    ok('the stream', !this.error, `a ${expected} chunk and a clean end`, this.error && describeError(this.error));
    return this.items.at(-1)?.kind;
  }
}
