import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import type { Link, Sink, StreamCall, UnaryCall } from '../connection/link.js';
import type { Address } from '../connection/platform.js';
import { defaultHeartbeatMs, Watchdog } from '../connection/watchdog.js';
import { FencelineError } from '../errors.js';
import {
  type ExchangeCallSchema,
  type ExchangeError,
  type ExchangeReply,
  ExchangeRequestSchema,
} from '../gen/fenceline/v1/agent_pb.js';
import { ExchangeStream } from './exchange-stream.js';

/** A larger call gets an RPC of its own, where it delays no other run and can be refused alone. */
const largestBatchBytes = 512 * 1024;
/** The server answers at once, so a longer wait means a proxy that holds the stream back. */
const handshakeTimeoutMs = 5000;
const idleTimeoutMs = 10_000;

interface OpenCall {
  readonly sink: Sink;
  /** Sends the call the plain way instead. */
  divert(): void;
}

export interface ExchangeOwner {
  opened(): void;
  closed(error: FencelineError, wasOpen: boolean): void;
}

/** Many runs' calls on one stream. Its socket never keeps the process alive; its watchdog does, while calls are open. */
export class Exchange {
  /** The server has answered. Until then calls are held back, so that they can still go the plain way. */
  open = false;
  readonly #stream: ExchangeStream;
  readonly #calls = new Map<number, OpenCall>();
  readonly #watchdog = new Watchdog((error) => this.#stream.close(error));
  readonly #handshakeTimer = this.#closeAfter(handshakeTimeoutMs, () => true);
  readonly #idleTimer = this.#closeAfter(idleTimeoutMs, () => this.#calls.size === 0);
  #heartbeatMs = defaultHeartbeatMs;
  #outbox: Uint8Array[] = [];
  #lastId = 0;

  constructor(
    address: Address,
    private readonly owner: ExchangeOwner,
  ) {
    this.#stream = new ExchangeStream(address, {
      alive: () => this.#watchdog.feed(),
      response: (replies) => this.#receive(replies),
      closed: (error) => this.#closed(error),
    });
  }

  send(call: StreamCall | UnaryCall, sink: Sink, patienceMs: number, plain: Link): () => void {
    const id = ++this.#lastId;
    const request = encode({ id, request: call });
    if (request.length > largestBatchBytes) return plain.send(call, sink, patienceMs);
    let cancel = (): void => {
      if (this.#forget(id)) this.#enqueue(encode({ id, request: { case: 'cancel', value: true } }));
    };
    const divert = (): void => {
      cancel = plain.send(call, sink, patienceMs);
    };
    this.#calls.set(id, { sink, divert });
    this.#watchdog.expect(this.#heartbeatMs);
    this.#enqueue(request);
    return () => cancel();
  }

  #enqueue(request: Uint8Array): void {
    if (this.#outbox.push(request) === 1 && this.open) setImmediate(this.#flush);
  }

  readonly #flush = (): void => {
    let batch: Uint8Array[] = [];
    let bytes = 0;
    for (const request of this.#outbox) {
      if (bytes + request.length > largestBatchBytes) {
        this.#stream.write(batch);
        [batch, bytes] = [[], 0];
      }
      batch.push(request);
      bytes += request.length;
    }
    if (bytes > 0) this.#stream.write(batch);
    this.#outbox = [];
  };

  #receive(replies: ExchangeReply[]): void {
    if (!this.open) {
      this.open = true;
      clearTimeout(this.#handshakeTimer);
      this.owner.opened();
      this.#flush();
    }
    for (const { id, frames, end, error } of replies) {
      for (const frame of frames) {
        // Looked up for each frame, because handling one can cancel the call.
        const call = this.#calls.get(id);
        if (!call) break;
        if (frame.kind.case === 'accepted') {
          this.#heartbeatMs = frame.kind.value.heartbeatMs || defaultHeartbeatMs;
          this.#watchdog.expect(this.#heartbeatMs);
        }
        call.sink.frame(frame);
      }
      if (end) this.#forget(id)?.sink.end(error && toError(error));
    }
  }

  #forget(id: number): OpenCall | undefined {
    const call = this.#calls.get(id);
    if (this.#calls.delete(id) && this.#calls.size === 0) {
      this.#watchdog.stop();
      this.#idleTimer.refresh();
    }
    return call;
  }

  #closed(error: FencelineError): void {
    this.#watchdog.stop();
    clearTimeout(this.#handshakeTimer);
    clearTimeout(this.#idleTimer);
    this.owner.closed(error, this.open);
    const calls = [...this.#calls.values()];
    this.#calls.clear();
    // What failed the stream may be no fault of a given call, so each is retried and gets its own answer.
    const broken = new FencelineError('unreachable', error.message, {}, { cause: error });
    for (const call of calls) {
      if (this.open) call.sink.end(broken);
      else call.divert();
    }
  }

  #closeAfter(delayMs: number, due: () => boolean): NodeJS.Timeout {
    const close = (): unknown => due() && this.#stream.close(new FencelineError('unreachable', 'timed out'));
    return setTimeout(close, delayMs).unref();
  }
}

const encode = (call: MessageInitShape<typeof ExchangeCallSchema>): Uint8Array =>
  toBinary(ExchangeRequestSchema, create(ExchangeRequestSchema, { calls: [call] }));

function toError({ message, detail }: ExchangeError): FencelineError {
  const { code = 'internal', runId, limit, retryAfterMs } = detail ?? {};
  return new FencelineError(code, message, { runId, limit, retryAfterMs });
}
