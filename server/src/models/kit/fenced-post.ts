import type { Dispatcher } from 'undici';
import { RejectionReason } from '#proto';
import type { ModelContext } from '../model.js';
import { rejection } from './chunks.js';
import { poolFor } from './pools.js';
import { classify, type ResponseHeaders } from './rejections.js';
import type { Reply } from './reply.js';

/** How long a response may stay open after its last event, in the hope of keeping the connection. */
const DRAIN_MS = 2000;
const MAX_RESPONSE_BYTES = 256 * 1024 * 1024;
const MAX_ERROR_BYTES = 64 * 1024;

/** Takes a successful response. Any other kind ends the reply before `error` is called. */
export interface ResponseSink {
  start(status: number, headers: ResponseHeaders): void;
  data(bytes: Buffer): void;
  end(): void;
  error(error: Error): void;
}

/** One POST, fenced between getting a connection and writing the first byte to it. */
export class FencedPost implements Dispatcher.DispatchHandler {
  readonly #context: ModelContext;
  readonly #reply: Reply;
  readonly #sink: ResponseSink;
  #controller: Dispatcher.DispatchController | undefined;
  #refusal: { status: number; headers: ResponseHeaders; body: Buffer[] } | undefined;
  #drain: NodeJS.Timeout | undefined;
  #bytes = 0;
  #sent = false;
  #over = false;

  constructor(context: ModelContext, reply: Reply, sink: ResponseSink) {
    this.#context = context;
    this.#reply = reply;
    this.#sink = sink;
  }

  dispatch(url: URL, headers: string[], body: Uint8Array, pool?: Dispatcher): void {
    const options = {
      origin: url.origin,
      path: url.pathname + url.search,
      method: 'POST',
      // A request that names no encoding allows any, and nothing here decompresses.
      headers: [...headers, 'accept-encoding', 'identity', 'content-length', String(body.byteLength)],
      // undici takes any async iterable, though its types name only streams.
      body: this.#fenced(body) as unknown as Dispatcher.DispatchOptions['body'],
    };
    try {
      (pool ?? poolFor(url)).dispatch(options, this);
    } catch (error) {
      this.onResponseError(undefined, error as Error);
    }
  }

  /** undici starts this once the request has a connection, and writes the headers with the first chunk. */
  async *#fenced(body: Uint8Array): AsyncGenerator<Uint8Array> {
    if (!(await this.#context.fence()).ok) {
      this.#reply.reject(rejection(RejectionReason.STALE_EPOCH, 'The fence did not pass, so nothing was sent'));
    }
    if (this.#reply.ended) throw new Error('The request was withdrawn');
    this.#sent = true;
    yield body;
  }

  abort(reason = new Error('The request was aborted')): void {
    if (this.#over) return;
    if (this.#controller) this.#controller.abort(reason);
    else this.#sink.error(reason);
  }

  /** Gives a response whose last event has been read a moment to end by itself. */
  release(): void {
    if (!this.#over) this.#drain ??= setTimeout(() => this.abort(), DRAIN_MS).unref();
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#reply.ended) this.abort();
  }

  onResponseStart(_: unknown, status: number, headers: ResponseHeaders): void {
    if (!this.#sent) this.abort(new Error(`it answered ${status} to an idle connection`));
    else if (status >= 300) this.#refusal = { status, headers, body: [] };
    else if (status >= 200) this.#sink.start(status, headers);
  }

  onResponseData(_: unknown, bytes: Buffer): void {
    this.#bytes += bytes.length;
    if (this.#refusal) this.#refusal.body.push(bytes);
    else this.#sink.data(bytes);
    const limit = this.#refusal ? MAX_ERROR_BYTES : MAX_RESPONSE_BYTES;
    if (this.#bytes > limit) this.abort(new Error(`the response is over the limit of ${limit} bytes`));
  }

  onResponseEnd(): void {
    this.#finish();
    if (this.#refusal) this.#sink.error(new Error(`The provider answered ${this.#refusal.status}`));
    else this.#sink.end();
  }

  onResponseError(_: unknown, error: Error & { code?: string }): void {
    this.#finish();
    const cause = error.message || error.code;
    if (this.#sent) this.#sink.error(new Error(`The connection to the provider broke: ${cause}`));
    else {
      this.#reply.reject(rejection(RejectionReason.SERVER_ERROR, `Could not reach the provider: ${cause}`));
      this.#sink.error(error);
    }
  }

  #finish(): void {
    this.#over = true;
    clearTimeout(this.#drain);
    if (!this.#refusal) return;
    const { body, status, headers } = this.#refusal;
    this.#reply.reject(classify(Buffer.concat(body).toString(), status, headers));
  }
}
