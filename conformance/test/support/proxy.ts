import { ConnectError, createClient } from '@connectrpc/connect';
import { connectNodeAdapter } from '@connectrpc/connect-node';
import * as proto from '#proto';
import { bearer, connect } from '../../src/wire/connection.js';
import { listen } from '../../src/wire/listen.js';

const services = Object.values(proto).filter(({ kind }) => kind === 'service');

/**
 * A server that forwards to a real one, except as `fault` says. A method of `fault` replaces the
 * RPC of that name, and gets the request and the real RPCs. `token` rewrites the caller's token,
 * and `error` every error.
 */
export async function startProxy(url: string, fault) {
  const target = connect(new URL(url), 'grpc');
  const clients = Object.assign({}, ...services.map((service) => createClient(service, target.transport)));

  function handle(name, request, { requestHeader, signal }) {
    const sent = requestHeader.get('authorization')?.replace('Bearer ', '');
    const headers = bearer(fault.token?.(sent) ?? sent);
    const call = (rpc) => (message) => clients[rpc](message, { headers, signal });
    const real = Object.fromEntries(Object.keys(clients).map((rpc) => [rpc, call(rpc)]));
    return fault[name] ? fault[name](request, real) : real[name](request);
  }

  function rethrow(cause) {
    const error = ConnectError.from(cause);
    throw fault.error?.(error) ?? error;
  }

  function routes(router) {
    for (const method of services.flatMap(({ methods }) => methods)) {
      const unary = async (request, call) => handle(method.localName, request, call).catch(rethrow);
      async function* streaming(request, call) {
        try {
          yield* handle(method.localName, request, call);
        } catch (error) {
          rethrow(error);
        }
      }
      router.rpc(method, method.methodKind === 'unary' ? unary : streaming);
    }
  }

  const listener = await listen(connectNodeAdapter({ routes }), { host: '127.0.0.1', port: 0 });
  return {
    url: listener.url,
    async close() {
      target.close();
      await listener.close();
    },
  };
}
