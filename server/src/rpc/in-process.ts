import { type ConnectRouter, createRouterTransport, type Interceptor, type Transport } from '@connectrpc/connect';

interface InProcessOptions {
  /** For calls that bring no token of their own. */
  readonly token: string;
  readonly readMaxBytes: number;
  /** Awaited before each call. */
  start(): Promise<void>;
}

/** Reaches the services with no socket, through the same checks as one. */
export function inProcessTransport(routes: (router: ConnectRouter) => void, options: InProcessOptions): Transport {
  const { token, readMaxBytes, start } = options;
  const prepare: Interceptor = (next) => async (request) => {
    await start();
    if (!request.header.has('authorization')) request.header.set('authorization', `Bearer ${token}`);
    return next(request);
  };
  return createRouterTransport(routes, { transport: { interceptors: [prepare] }, router: { readMaxBytes } });
}
