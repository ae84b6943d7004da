import { hash, timingSafeEqual } from 'node:crypto';
import { promisify } from 'node:util';
import { Server, ServerCredentials, ServerInterceptingCall, type ServerInterceptor, status } from '@grpc/grpc-js';
import { ConfigError } from '#client';
import { ModelService } from '#proto';
import { bearerOf } from '../../auth/secrets.js';
import type { Model } from '../model.js';
import { channelOptions, isHeaderSafe } from './grpc.js';
import { addStream, addUnary } from './handlers.js';
import { type HoldLimits, OutlivingService } from './model-service.js';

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
  /** Refuses new calls, and resolves once the open ones have ended. */
  drain(): Promise<void>;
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
  const server = new Server({
    ...channelOptions,
    // Without it, grpc-js loses track of connections, and `forceShutdown` leaves them open.
    'grpc.enable_channelz': 1,
    'grpc.max_receive_message_length': requestBytes,
    interceptors: [requireToken(token)],
  });
  const { getInfo, send, lookup, cancel } = ModelService.method;
  addUnary(server, getInfo, (request) => service.getInfo(request));
  addStream(server, send, (request, signal) => service.send(request, signal));
  addUnary(server, lookup, (request, signal) => service.lookup(request, signal));
  addUnary(server, cancel, (request) => service.cancel(request));

  const name = host.includes(':') ? `[${host}]` : host;
  const bind = promisify(server.bindAsync.bind(server));
  const bound = await bind(`${name}:${port}`, ServerCredentials.createInsecure()).catch((error: Error) => {
    throw new ConfigError('listen_failed', `Cannot listen on ${name}:${port}: ${error.message}`);
  });
  return {
    url: `http://${name}:${bound}`,
    drain: promisify(server.tryShutdown.bind(server)),
    async close() {
      server.forceShutdown();
      await service.close();
    },
  };
}

/** Checks the headers, so that a stranger's request is never read. */
function requireToken(token: string): ServerInterceptor {
  const digest = (text: string): Buffer => hash('sha256', text, 'buffer');
  const expected = digest(token);
  return (_, call) =>
    new ServerInterceptingCall(call, {
      start: (listen) =>
        listen({
          onReceiveMetadata(metadata, next) {
            const presented = bearerOf(metadata.get('authorization')[0]?.toString());
            if (timingSafeEqual(digest(presented), expected)) next(metadata);
            else call.sendStatus({ code: status.UNAUTHENTICATED, details: 'The bearer token is missing or wrong' });
          },
        }),
    });
}
