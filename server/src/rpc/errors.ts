import { ConnectError, createContextKey, createContextValues, type Interceptor } from '@connectrpc/connect';
import type { UniversalHandler, UniversalServerRequest, UniversalServerResponse } from '@connectrpc/connect/protocol';
import type { Logger } from 'pino';
import { Refusal } from '../errors.js';

/** A streaming handler starts before its body is read, so it is told of a refusal too. */
const refusalKey = createContextKey<Refusal | undefined>(undefined);

/** Anything but a refusal is logged, and its caller learns nothing of it. */
export function refusalOf(error: unknown, logger: Logger): Refusal {
  if (error instanceof Refusal) return error;
  logger.error({ err: error }, 'A call failed unexpectedly');
  return new Refusal('internal', "Something went wrong; the server's log has the cause");
}

export function translateErrors(logger: Logger): Interceptor {
  const translate = (error: unknown): ConnectError =>
    error instanceof ConnectError ? error : refusalOf(error, logger).toConnectError();

  async function* translated<T>(messages: AsyncIterable<T>): AsyncGenerator<T> {
    try {
      yield* messages;
    } catch (error) {
      throw translate(error);
    }
  }

  return (next) => async (request) => {
    try {
      const refusal = request.contextValues.get(refusalKey);
      if (refusal) throw refusal;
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
  const type = request.method === 'GET' ? 'application/json' : request.header.get('content-type');
  const header = new Headers({ 'content-type': type ?? '' });
  const contextValues = createContextValues().set(refusalKey, refusal);
  return handler({ ...request, method: 'POST', header, body, contextValues });
}
