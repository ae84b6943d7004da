import { create, type DescMethod } from '@bufbuild/protobuf';
import { ConnectError, type Transport } from '@connectrpc/connect';
import { ErrorDetailSchema } from '#proto';
import { statusName } from '../runner/expect.js';
import type { Trial } from '../runner/trial.js';
import { bearer } from './connection.js';

export const rpcName = (method: DescMethod): string => `${method.parent.name}/${method.name}`;

export function describeError(cause: unknown): string {
  const error = ConnectError.from(cause);
  const codes = error.findDetails(ErrorDetailSchema).map(({ code }) => code);
  return `${[statusName(error.code), ...codes].join(' ')}: ${error.rawMessage}`;
}

/** A case's view of a transport: its calls carry the token, enter the trace, and end when the case does. */
export function traced(inner: Transport, trial: Trial, token: string | undefined): Transport {
  const { trace } = trial;
  const label = (method: DescMethod): string => `${rpcName(method)}#${trace.nextCall()}`;
  const bounded = (signal: AbortSignal | undefined): AbortSignal =>
    signal ? either(signal, trial.signal) : trial.signal;
  const fail = (call: string, error: unknown): never => {
    if (!trial.signal.aborted) trace.note('<', call, describeError(error));
    throw ConnectError.from(error);
  };

  return {
    async unary(method, signal, timeoutMs, _header, input) {
      const call = label(method);
      const request = create(method.input, input);
      trace.message('>', call, method.input, request);
      const response = await inner
        .unary(method, bounded(signal), timeoutMs, bearer(token), request)
        .catch((error: unknown) => fail(call, error));
      trace.message('<', call, method.output, response.message);
      return response;
    },

    async stream(method, signal, timeoutMs, _header, input) {
      const call = label(method);
      async function* requests() {
        for await (const init of input) {
          const request = create(method.input, init);
          trace.message('>', call, method.input, request);
          yield request;
        }
      }
      const response = await inner
        .stream(method, bounded(signal), timeoutMs, bearer(token), requests())
        .catch((error: unknown) => fail(call, error));
      async function* responses() {
        try {
          for await (const message of response.message) {
            trace.message('<', call, method.output, message);
            yield message;
          }
          trace.note('<', call, 'OK');
        } catch (error) {
          fail(call, error);
        }
      }
      return { ...response, message: responses() };
    },
  };
}

/** Node 20 can collect an `AbortSignal.any` that only listeners refer to, and it then never fires. */
function either(...signals: AbortSignal[]): AbortSignal {
  const controller = new AbortController();
  for (const signal of signals) {
    if (signal.aborted) controller.abort();
    signal.addEventListener('abort', () => controller.abort());
  }
  return controller.signal;
}
