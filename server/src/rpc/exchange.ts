import { create } from '@bufbuild/protobuf';
import { ConnectError } from '@connectrpc/connect';
import {
  type ExchangeCall,
  type ExchangeError,
  ExchangeErrorSchema,
  type ExchangeReply,
  type ExchangeRequest,
  type ExchangeResponse,
  type RunFrame,
} from '#proto';
import type { Credential } from '../auth/credential.js';
import { Refusal } from '../errors.js';
import { stopping } from '../runtime/node.js';
import type { Runtime } from '../runtime/runtime.js';
import type { RunStream } from '../runtime/streams/run-stream.js';
import { databaseUnavailable } from '../store/database.js';
import { performCall } from './agent-calls.js';
import { refusalOf } from './errors.js';
import { Wakeup } from './wakeup.js';

interface OpenCall {
  readonly id: number;
  stream?: RunStream;
  /** Set once it needs nothing but its last reply. */
  ending?: { readonly error?: ExchangeError };
}

/** A response closes at this size. With the largest single frame on top, it is under 4 MiB. */
const RESPONSE_BYTES = 256 * 1024;

/** Many calls on one stream. Replies are gathered only when the stream can take them. */
export class Exchange {
  private readonly calls = new Map<number, OpenCall>();
  /** The calls that may have something to send, in the order of their turn. */
  private readonly ready = new Set<OpenCall>();
  private readonly wakeup: Wakeup;
  private halfClosed = false;
  private closed = false;
  private failure?: { readonly error: unknown };

  constructor(
    private readonly runtime: Runtime,
    private readonly caller: Credential,
    private readonly signal: AbortSignal,
  ) {
    this.wakeup = new Wakeup(runtime.node.timing.heartbeatMs);
  }

  async *serve(requests: AsyncIterable<ExchangeRequest>): AsyncGenerator<ExchangeResponse> {
    const { wakeup, signal, runtime } = this;
    signal.addEventListener('abort', this.close);
    runtime.draining.addEventListener('abort', wakeup.ring);
    void this.read(requests);
    try {
      for (let first = true; !signal.aborted; first = false) {
        if (this.failure) throw this.failure.error;
        const replies = this.gather();
        if (replies.length > 0 || first || wakeup.heartbeatDue) {
          wakeup.noteSent();
          yield { $typeName: 'fenceline.v1.ExchangeResponse', replies };
        } else if (runtime.draining.aborted) throw stopping();
        else if (runtime.cutOff) throw databaseUnavailable();
        else if (this.halfClosed && this.calls.size === 0) return;
        else await wakeup.wait();
      }
      throw ConnectError.from(signal.reason);
    } finally {
      this.close();
    }
  }

  private readonly close = (): void => {
    this.closed = true;
    for (const { stream } of this.calls.values()) stream?.close();
    this.runtime.draining.removeEventListener('abort', this.wakeup.ring);
    this.wakeup.stop();
    this.wakeup.ring();
  };

  private async read(requests: AsyncIterable<ExchangeRequest>): Promise<void> {
    try {
      for await (const { calls } of requests) for (const call of calls) this.open(call);
      this.halfClosed = true;
    } catch (error) {
      this.failure = { error };
    }
    this.wakeup.ring();
  }

  private open({ id, request }: ExchangeCall): void {
    const existing = this.calls.get(id);
    if (request.case === 'cancel') {
      if (existing) this.end(existing);
      return;
    }
    if (existing) throw new Refusal('invalid_request', `The call id ${id} is already in use`);
    const call: OpenCall = { id };
    this.calls.set(id, call);
    const started = request.case
      ? performCall(this.runtime, this.caller, request, this.signal)
      : Promise.reject(new Refusal('invalid_request', 'An ExchangeCall needs a request'));
    started.then(
      (stream) => (stream ? this.attach(call, stream) : this.end(call)),
      (error) => this.end(call, error),
    );
  }

  private attach(call: OpenCall, stream: RunStream): void {
    call.stream = stream;
    stream.onReady = () => {
      if (call.ending) return;
      this.ready.add(call);
      this.wakeup.ring();
    };
    if (call.ending || this.closed) stream.close();
    else stream.onReady();
  }

  private end(call: OpenCall, error?: unknown): void {
    if (call.ending) return;
    call.stream?.close();
    call.ending = { error: error === undefined ? undefined : this.describe(error) };
    this.ready.add(call);
    this.wakeup.ring();
  }

  private gather(): ExchangeReply[] {
    const replies: ExchangeReply[] = [];
    let room = RESPONSE_BYTES;
    for (const call of this.ready) {
      const frames: RunFrame[] = [];
      try {
        for (
          let frame = call.ending ? undefined : call.stream?.next();
          frame;
          frame = room > 0 ? call.stream?.next() : undefined
        ) {
          frames.push(frame);
          room -= bytesAtMost(frame);
        }
        if (call.stream?.ended) this.end(call);
      } catch (error) {
        this.end(call, error);
      }
      const { id, ending } = call;
      this.ready.delete(call);
      if (ending) this.calls.delete(id);
      if (ending || frames.length > 0) {
        replies.push({
          $typeName: 'fenceline.v1.ExchangeReply',
          id,
          frames,
          end: Boolean(ending),
          error: ending?.error,
        });
        room -= ending?.error ? 4096 : 16;
      }
      if (room > 0) continue;
      // To the back of the line, so that one long replay starves nobody.
      if (!ending) this.ready.add(call);
      break;
    }
    return replies;
  }

  private describe(error: unknown): ExchangeError {
    const { status, message, code, fields } = refusalOf(error, this.runtime.node);
    return create(ExchangeErrorSchema, { status, message, detail: { code, ...fields } });
  }
}

/** An upper bound that is far cheaper than encoding. */
function bytesAtMost(value: unknown): number {
  if (typeof value === 'string') return value.length * 3 + 4;
  if (typeof value !== 'object' || value === null) return 12;
  let bytes = 4;
  for (const key in value) if (key !== '$typeName') bytes += bytesAtMost((value as Record<string, unknown>)[key]);
  return bytes;
}
