import type { Transport } from '@connectrpc/connect';
import { createGrpcTransport } from '@connectrpc/connect-node';
import { LRUCache } from 'lru-cache';
import { defaultLimits } from '../../limits.js';

const transports = new LRUCache<string, Transport>({
  max: 256,
  memoMethod: (baseUrl) =>
    createGrpcTransport({
      baseUrl,
      readMaxBytes: defaultLimits.requestBytes,
      acceptCompression: [],
      // gRPC servers hang up on a client that pings more often than every five minutes.
      pingIntervalMs: 310_000,
      idleConnectionTimeoutMs: 30_000,
      // In MB. With Node's default of 10, one large request in flight fails its neighbours.
      nodeOptions: { maxSessionMemory: 4096 },
    }),
});

/** gRPC to a base URL, with TLS for `https`. Callers share one connection, which closes when idle. */
export const transportTo = (url: string): Transport => transports.memo(url);

export const bearer = (token: string): { authorization: string } => ({ authorization: `Bearer ${token}` });

/** Whether a token survives the trip in a header unchanged. */
export const isHeaderSafe = (token: string): boolean => /^[\x21-\x7e]+$/.test(token);
