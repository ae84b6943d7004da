import { Code, ConnectError, createContextKey, createContextValues, type Interceptor } from '@connectrpc/connect';
import type { UniversalHandler, UniversalServerRequest, UniversalServerResponse } from '@connectrpc/connect/protocol';
import { Refusal } from '../errors.js';
import type { Node } from '../runtime/node.js';

/** A streaming handler starts before its body is read, so it is told of a refusal too. */
const refusalKey = createContextKey<Refusal | undefined>(undefined);

const MAX_CAUSE_CHARS = 300;

export const undecodable = (cause: string): Refusal =>
  new Refusal('invalid_request', `The request cannot be decoded: ${cause.slice(0, MAX_CAUSE_CHARS)}`);

/** Counts a failed call. Anything but a refusal is logged, and its caller learns nothing of it. */
export function refusalOf(error: unknown, { logger, observer }: Node): Refusal {
  if (!(error instanceof Refusal)) logger.error({ err: error }, 'A call failed unexpectedly');
  const refusal =
    error instanceof Refusal ? error : new Refusal('internal', "Something went wrong; the server's log has the cause");
  observer.refused(refusal);
  return refusal;
}

export function translateErrors(node: Node): Interceptor {
  function translate(error: unknown): ConnectError {
    if (!(error instanceof ConnectError)) return refusalOf(error, node).toConnectError();
    // How Connect reports a stream's message that is not valid protobuf, or not valid JSON.
    const unparsed =
      error.details.length === 0 && (error.code === Code.Internal || error.code === Code.InvalidArgument);
    return unparsed ? translate(undecodable(error.rawMessage)) : error;
  }

  async function* translated<T>(messages: AsyncIterable<T>): AsyncGenerator<T> {
    let writing = false;
    try {
      for await (const message of messages) {
        writing = true;
        yield message;
        writing = false;
      }
    } catch (error) {
      // A write fails when the caller has left, which is no fault of ours.
      throw writing ? error : translate(error);
    }
  }

  return (next) => async (request) => {
    const refusal = request.contextValues.get(refusalKey);
    if (refusal) throw refusal.toConnectError();
    try {
      const response = await next(request);
      return response.stream ? { ...response, message: translated(response.message) } : response;
    } catch (error) {
      throw translate(error);
    }
  };
}

/** Answers in the caller's protocol without reading its request: the handler gets a body that fails. */
export function refuse(
  handler: UniversalHandler,
  request: UniversalServerRequest,
  refusal: Refusal,
): Promise<UniversalServerResponse> {
  const body = { [Symbol.asyncIterator]: () => ({ next: () => Promise.reject(refusal.toConnectError()) }) };
  const header = new Headers({ 'content-type': request.header.get('content-type') ?? '' });
  return handler({ ...request, header, body, contextValues: createContextValues().set(refusalKey, refusal) });
}
