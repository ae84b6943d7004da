import { createHash, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http2';
import type { AddressInfo, Socket } from 'node:net';
import type { Interceptor } from '@connectrpc/connect';
import { connectNodeAdapter } from '@connectrpc/connect-node';
import { ConfigError } from '#client';
import { ModelService } from '#proto';
import { Refusal } from '../../errors.js';
import type { Model } from '../model.js';
import { type HoldLimits, OutlivingService } from './model-service.js';
import { isHeaderSafe } from './transport.js';

const MiB = 1024 * 1024;

export interface ServeModelOptions extends Partial<HoldLimits> {
  /** 0 picks a free one. */
  readonly port: number;
  /** Defaults to 127.0.0.1. */
  readonly host?: string;
  /** What callers must present. Defaults to `FENCELINE_ADAPTER_TOKEN`; there is no serving without one. */
  readonly token?: string;
  /** The largest rendered request. Defaults to 256 MiB. */
  readonly requestBytes?: number;
}

export interface ServedModel {
  readonly url: string;
  /** Stops requests in progress, forgets held replies and closes the port. */
  close(): Promise<void>;
}

/**
 * Serves a model as a ModelService that outlives its host. When a Send is dropped it reads the
 * provider to the end, and answers Lookup with the reply for `holdMs` (15 minutes), within
 * `holdBytes` (256 MiB). Replies are held in memory, so run one process per address.
 */
export async function serveModel(model: Model, options: ServeModelOptions): Promise<ServedModel> {
  const { port, host = '127.0.0.1', token = process.env.FENCELINE_ADAPTER_TOKEN ?? '' } = options;
  const { holdMs = 15 * 60_000, holdBytes = 256 * MiB, requestBytes = 256 * MiB } = options;
  if (!isHeaderSafe(token)) {
    const message =
      'An adapter needs a token of printable ASCII characters, without spaces: set FENCELINE_ADAPTER_TOKEN';
    throw new ConfigError('adapter_token_missing', message);
  }
  const service = new OutlivingService(model, { holdMs, holdBytes });
  const { send, getInfo, lookup, cancel } = ModelService.method;
  const handler = connectNodeAdapter({
    interceptors: [requireToken(token)],
    acceptCompression: [],
    // A unary request is read before its token is checked, so only Send may be large.
    readMaxBytes: 64 * 1024,
    routes: (router) =>
      router
        .rpc(send, service.send.bind(service), { readMaxBytes: requestBytes })
        .rpc(getInfo, service.getInfo.bind(service))
        .rpc(lookup, service.lookup.bind(service))
        .rpc(cancel, service.cancel.bind(service)),
  });
  const sockets = new Set<Socket>();
  const server = createServer({ maxSessionMemory: 4096 }, handler).on('connection', (socket: Socket) => {
    sockets.add(socket.once('close', () => sockets.delete(socket)));
  });
  await once(server.listen(port, host), 'listening');
  return {
    url: `http://${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async close() {
      server.close();
      for (const socket of sockets) socket.destroy();
      await service.close();
    },
  };
}

function requireToken(token: string): Interceptor {
  const digest = (text: string): Buffer => createHash('sha256').update(text).digest();
  const expected = digest(token);
  return (next) => (request) => {
    const presented = /^Bearer +(\S+)$/i.exec(request.header.get('authorization') ?? '')?.[1] ?? '';
    if (timingSafeEqual(digest(presented), expected)) return next(request);
    throw new Refusal('unauthenticated', "The adapter's bearer token is missing or wrong").toConnectError();
  };
}
