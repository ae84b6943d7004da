import { once } from 'node:events';
import type { DescMessage, DescMethod, MessageInitShape, MessageShape } from '@bufbuild/protobuf';
import type { handleServerStreamingCall, handleUnaryCall, Server, UntypedHandleCall } from '@grpc/grpc-js';
import { decoder, encoder, failureOf } from './grpc.js';

/** `signal` fires when the call ends early, from either side. */
type Handler<I extends DescMessage, Reply> = (request: MessageShape<I>, signal: AbortSignal) => Reply;

export function addUnary<I extends DescMessage, O extends DescMessage>(
  server: Server,
  method: DescMethod & { input: I; output: O },
  handle: Handler<I, MessageInitShape<O> | Promise<MessageInitShape<O>>>,
): void {
  const handler: handleUnaryCall<MessageShape<I>, MessageInitShape<O>> = async (call, respond) => {
    const ended = new AbortController();
    call.once('cancelled', () => ended.abort());
    try {
      respond(null, await handle(call.request, ended.signal));
    } catch (error) {
      respond(failureOf(error));
    }
  };
  register(server, method, handler, 'unary');
}

export function addStream<I extends DescMessage, O extends DescMessage>(
  server: Server,
  method: DescMethod & { input: I; output: O },
  handle: Handler<I, AsyncIterable<MessageInitShape<O>>>,
): void {
  const handler: handleServerStreamingCall<MessageShape<I>, MessageInitShape<O>> = async (call) => {
    const ended = new AbortController();
    const abort = (): void => ended.abort();
    call.once('cancelled', abort);
    try {
      for await (const message of handle(call.request, ended.signal)) {
        if (!call.write(message)) await once(call, 'drain', ended);
      }
      // grpc-js reports a normal end as `cancelled` too, and an abort is not cheap.
      call.off('cancelled', abort).end();
    } catch (error) {
      call.emit('error', failureOf(error));
      abort();
    }
  };
  register(server, method, handler, 'serverStream');
}

function register(server: Server, method: DescMethod, handler: UntypedHandleCall, type: string): void {
  const path = `/${method.parent.typeName}/${method.name}`;
  server.register(path, handler, encoder(method.output), decoder(method.input), type);
}
