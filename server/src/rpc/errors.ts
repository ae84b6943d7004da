import { ConnectError, type Interceptor } from '@connectrpc/connect';
import type { Logger } from 'pino';
import { Refusal } from '../errors.js';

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
      const response = await next(request);
      return response.stream ? { ...response, message: translated(response.message) } : response;
    } catch (error) {
      throw translate(error);
    }
  };
}
