import { Code, ConnectError, type Interceptor } from '@connectrpc/connect';
import type { Logger } from 'pino';
import { Refusal } from '../errors.js';

/** Anything but a refusal is logged, and its caller learns nothing of it. */
export function refusalOf(error: unknown, logger: Logger): Refusal {
  if (error instanceof Refusal) return error;
  logger.error({ err: error }, 'A call failed unexpectedly');
  return new Refusal('internal', "Something went wrong; the server's log has the cause");
}

export function translateErrors(logger: Logger): Interceptor {
  function translate(error: unknown, signal: AbortSignal): ConnectError {
    if (error instanceof ConnectError) return error;
    // A caller that hangs up is no fault of ours.
    if (signal.aborted && error === signal.reason) return ConnectError.from(error, Code.Canceled);
    return refusalOf(error, logger).toConnectError();
  }

  async function* translated<T>(messages: AsyncIterable<T>, signal: AbortSignal): AsyncGenerator<T> {
    try {
      yield* messages;
    } catch (error) {
      throw translate(error, signal);
    }
  }

  return (next) => async (request) => {
    try {
      const response = await next(request);
      return response.stream ? { ...response, message: translated(response.message, request.signal) } : response;
    } catch (error) {
      throw translate(error, request.signal);
    }
  };
}
