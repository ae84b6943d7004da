import {
  create,
  type DescMessage,
  type DescMethodStreaming,
  type DescMethodUnary,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from '@bufbuild/protobuf';
import { Code, ConnectError, type Transport } from '@connectrpc/connect';
import { findTrailerError } from '@connectrpc/connect/protocol-grpc';
import { Client, credentials, Metadata, type ServiceError } from '@grpc/grpc-js';
import { collect } from './inbox.js';

type Method<I extends DescMessage, O extends DescMessage> = DescMethodUnary<I, O> | DescMethodStreaming<I, O>;

interface CallOptions {
  readonly signal: AbortSignal | undefined;
  readonly timeoutMs: number | undefined;
  readonly header: HeadersInit | undefined;
}

/**
 * gRPC through grpc-js, which shares no code with a Connect server. Its default
 * limit of 4 MiB on received messages stays, as in most users' clients.
 */
export function grpcJsTransport(url: URL): Transport & { close(): void } {
  const secure = url.protocol === 'https:';
  const client = new Client(
    `dns:${url.hostname}:${url.port || (secure ? 443 : 80)}`,
    secure ? credentials.createSsl() : credentials.createInsecure(),
    // Its transparent retries stay on: they repeat only a call that a proxy turned away unread.
    { 'grpc.enable_http_proxy': 0, 'grpc.use_local_subchannel_pool': 1 },
  );

  // On the wire, every kind of gRPC call is a bidirectional stream.
  function start<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    input: AsyncIterable<MessageInitShape<I>> | MessageInitShape<I>[],
    { signal, timeoutMs, header }: CallOptions,
  ): AsyncIterable<MessageShape<O>> {
    if (signal?.aborted) throw new ConnectError('The call was dropped', Code.Canceled);
    const metadata = new Metadata();
    for (const [name, value] of new Headers(header)) metadata.set(name, value);
    const call = client.makeBidiStreamRequest(
      `/${method.parent.typeName}/${method.name}`,
      (message: MessageInitShape<I>) => Buffer.from(toBinary(method.input, create(method.input, message))),
      (bytes) => fromBinary(method.output, new Uint8Array(bytes)),
      metadata,
      timeoutMs === undefined ? {} : { deadline: Date.now() + timeoutMs },
    );
    const cancel = (): void => call.cancel();
    signal?.addEventListener('abort', cancel);
    call.on('status', () => signal?.removeEventListener('abort', cancel));
    (async () => {
      for await (const message of input) call.write(message);
      call.end();
    })().catch(cancel);

    // Node's iterator would drop buffered messages on an error, so the error waits for their end.
    let failure: ServiceError | undefined;
    call.on('error', (error: ServiceError) => {
      failure = error;
    });
    return (async function* () {
      for (;;) {
        const message: MessageShape<O> | null = call.read();
        if (message) yield message;
        else if (call.readableEnded) break;
        else await readable(call);
      }
      if (failure) throw toConnectError(failure);
    })();
  }

  const envelope = (): { header: Headers; trailer: Headers } => ({ header: new Headers(), trailer: new Headers() });
  return {
    async unary(method, signal, timeoutMs, header, input) {
      const messages = await collect(start(method, [input], { signal, timeoutMs, header }));
      const [message] = messages;
      if (!message || messages.length > 1) {
        throw new ConnectError(`A unary call got ${messages.length} replies`, Code.Unimplemented);
      }
      return { stream: false, service: method.parent, method, message, ...envelope() };
    },
    async stream(method, signal, timeoutMs, header, input) {
      const message = start(method, input, { signal, timeoutMs, header });
      return { stream: true, service: method.parent, method, message, ...envelope() };
    },
    close: () => client.close(),
  };
}

function readable(stream: NodeJS.ReadableStream): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      stream.off('readable', wake).off('end', wake);
      resolve();
    };
    stream.on('readable', wake).on('end', wake);
  });
}

function toConnectError({ code, details, metadata }: ServiceError): ConnectError {
  // grpc-js leaves google.rpc.Status as bytes, and decodes only some of the escapes in its own message.
  const [bytes] = metadata.get('grpc-status-details-bin');
  const status = bytes && findTrailerError(new Headers({ 'grpc-status-details-bin': bytes.toString('base64') }));
  const error = new ConnectError(status ? status.rawMessage : details, code as number);
  if (status) error.details = status.details;
  return error;
}
