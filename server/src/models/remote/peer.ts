import type { DescMessage, DescMethod, MessageInitShape, MessageShape } from '@bufbuild/protobuf';
import { Client, connectivityState, credentials, Metadata } from '@grpc/grpc-js';
import { LRUCache } from 'lru-cache';
import { defaultLimits } from '../../limits.js';
import { channelOptions, decoder, encoder } from './grpc.js';

type Method<I, O> = DescMethod & { input: I; output: O };

export interface ServerStream<T> {
  readonly messages: AsyncIterableIterator<T>;
  cancel(): void;
}

/** An adapter, called with a bearer token. Calls fail with grpc-js's `ServiceError`, and are never retried. */
export class Peer {
  readonly #url: URL;
  readonly #metadata = new Metadata();

  constructor(url: URL, token: string) {
    this.#url = url;
    this.#metadata.set('authorization', `Bearer ${token}`);
  }

  unary<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    { signal, timeoutMs }: { signal?: AbortSignal; timeoutMs: number },
  ): Promise<MessageShape<O>> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const cancel = (): void => call.cancel();
      const options = { deadline: Date.now() + timeoutMs };
      const call = clientFor(this.#url).makeUnaryRequest(...this.#call(method, request), options, (error, response) => {
        signal?.removeEventListener('abort', cancel);
        if (response) resolve(response);
        else reject(error);
      });
      signal?.addEventListener('abort', cancel);
    });
  }

  /** Start reading `messages` before the next `await`, or an early failure looks like an empty stream. */
  stream<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    traceparent?: string,
  ): ServerStream<MessageShape<O>> {
    const call = clientFor(this.#url).makeServerStreamRequest(...this.#call(method, request, traceparent));
    // A call that is cancelled after its reader has left still reports that.
    call.on('error', () => {});
    return { messages: call[Symbol.asyncIterator](), cancel: () => call.cancel() };
  }

  #call<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    traceparent?: string,
  ) {
    const metadata = traceparent ? this.#metadata.clone() : this.#metadata;
    if (traceparent) metadata.set('traceparent', traceparent);
    const path = `${this.#url.pathname.replace(/\/$/, '')}/${method.parent.typeName}/${method.name}`;
    return [path, encoder<I>(method.input), decoder<O>(method.output), request, metadata] as const;
  }
}

const clients = new LRUCache<string, Client>({ max: 1024, dispose: (client) => client.close() });

/** One connection per address, with TLS for `https`. */
function clientFor({ origin, protocol, hostname, port }: URL): Client {
  const known = clients.get(origin);
  // A channel that is backing off would fail the call without trying, though its server may be back.
  if (known && known.getChannel().getConnectivityState(false) !== connectivityState.TRANSIENT_FAILURE) return known;
  const secure = protocol === 'https:';
  const target = `dns:${hostname}:${port || (secure ? 443 : 80)}`;
  const client = new Client(target, secure ? credentials.createSsl() : credentials.createInsecure(), {
    ...channelOptions,
    'grpc.max_receive_message_length': defaultLimits.requestBytes,
    'grpc.enable_channelz': 0,
    'grpc.enable_retries': 0,
    'grpc.enable_http_proxy': 0,
    'grpc.service_config_disable_resolution': 1,
    'grpc.use_local_subchannel_pool': 1,
    'grpc.client_idle_timeout_ms': 30_000,
  });
  clients.set(origin, client);
  return client;
}
