import { type ClientHttp2Session, type ClientHttp2Stream, connect } from 'node:http2';
import { fromBinary } from '@bufbuild/protobuf';
import { ConnectError } from '@connectrpc/connect';
import { contentTypeStreamProto, endStreamFlag, endStreamFromJson } from '@connectrpc/connect/protocol-connect';
import type { Address } from '../connection/platform.js';
import { FencelineError } from '../errors.js';
import { AgentService, type ExchangeReply, ExchangeResponseSchema } from '../gen/fenceline/v1/agent_pb.js';
import { envelope, envelopeSplitter } from './envelopes.js';

export interface ExchangeListener {
  /** Bytes arrived, though perhaps not a whole response. */
  alive(): void;
  response(replies: ExchangeReply[]): void;
  /** Called once, last. */
  closed(error: FencelineError): void;
}

const windowBytes = 4 * 1024 * 1024;

/**
 * The `Exchange` RPC on a connection of its own. It speaks the Connect protocol on `node:http2` directly, because
 * Connect's transport cannot leave an open stream unreferenced, and passes each message through several generators.
 */
export class ExchangeStream {
  readonly #session: ClientHttp2Session;
  readonly #stream: ClientHttp2Stream;
  /** Destroys the socket. A destroyed session only ends it, and a connect that hangs would keep the process alive. */
  readonly #closing = new AbortController();

  constructor(
    { url, token }: Address,
    private readonly listener: ExchangeListener,
  ) {
    const { origin, pathname } = new URL(`${url}/${AgentService.typeName}/${AgentService.method.exchange.name}`);
    const fail = (error: unknown): void => this.close(FencelineError.from(error));
    const options = { settings: { initialWindowSize: windowBytes }, signal: this.#closing.signal };
    this.#session = connect(origin, options);
    this.#session.on('error', fail).on('connect', () => this.#closed || this.#session.setLocalWindowSize(windowBytes));
    this.#session.unref();
    this.#stream = this.#session.request({
      ':method': 'POST',
      ':path': pathname,
      'content-type': contentTypeStreamProto,
      'connect-protocol-version': '1',
      ...(token && { authorization: `Bearer ${token}` }),
    });

    const split = envelopeSplitter((flags, data) => {
      if (this.#closed) return;
      if (flags & endStreamFlag) fail(endStreamFromJson(data).error ?? 'the server ended the stream');
      else listener.response(fromBinary(ExchangeResponseSchema, data).replies);
    });
    this.#stream
      .on('response', ({ ':status': status, 'content-type': type }) => {
        if (status !== 200 || type !== contentTypeStreamProto) fail(new ConnectError(`HTTP ${status}`));
      })
      .on('data', (chunk: Buffer) => {
        listener.alive();
        try {
          split(chunk);
        } catch (error) {
          fail(error);
        }
      })
      .on('error', fail)
      .on('end', () => fail('the connection closed'))
      .on('close', () => fail('the connection closed'));
  }

  get #closed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** Sends encoded ExchangeRequests as one: concatenated protobuf messages merge. */
  write(requests: readonly Uint8Array[]): void {
    if (!this.#closed) this.#stream.write(envelope(requests));
  }

  close(error: FencelineError): void {
    if (this.#closed) return;
    this.#closing.abort();
    this.#session.destroy();
    this.listener.closed(error);
  }
}
