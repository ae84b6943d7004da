import http from 'node:http';
import https from 'node:https';
import { Code, ConnectError, type Transport } from '@connectrpc/connect';
import { createConnectTransport, createGrpcWebTransport } from '@connectrpc/connect-node';
import { SetupError } from '../runner/case.js';
import { grpcJsTransport } from './grpc-js.js';

export const protocols = ['connect', 'grpc-web', 'grpc'] as const;
export type Protocol = (typeof protocols)[number];

export interface Connection {
  readonly url: URL;
  readonly protocol: Protocol;
  readonly transport: Transport;
  close(): void;
}

/** Connect is JSON over HTTP/1.1, as curl speaks it; gRPC-Web is binary over HTTP/1.1; gRPC is HTTP/2. */
export function connect(url: URL, protocol: Protocol): Connection {
  if (protocol === 'grpc') {
    const transport = grpcJsTransport(url);
    return { url, protocol, transport, close: transport.close };
  }
  const agent = new (url.protocol === 'https:' ? https : http).Agent({ keepAlive: true, timeout: 2000 });
  const options = { baseUrl: url.href, httpVersion: '1.1', nodeOptions: { agent } } as const;
  const transport =
    protocol === 'connect'
      ? createConnectTransport({ ...options, useBinaryFormat: false, useHttpGet: true })
      : createGrpcWebTransport(options);
  return { url, protocol, transport, close: () => agent.destroy() };
}

export const bearer = (token: string | undefined): Record<string, string> =>
  token === undefined ? {} : { authorization: `Bearer ${token}` };

const PROBE_TIMEOUT_MS = 5000;

export interface Expectation {
  /** Such as `a Fenceline server`. */
  readonly kind: string;
  /** The variable that holds the token. */
  readonly tokenSource: string;
}

/** Makes one call to learn whether the target is there at all, and turns a failure into advice. */
export async function probe<T>(
  { url, protocol }: Connection,
  { kind, tokenSource }: Expectation,
  call: (options: { timeoutMs: number }) => Promise<T>,
): Promise<T> {
  try {
    return await call({ timeoutMs: PROBE_TIMEOUT_MS });
  } catch (cause) {
    const { code, rawMessage } = ConnectError.from(cause);
    if (code === Code.DeadlineExceeded) {
      throw new SetupError(`${url} did not answer over ${protocol} within ${PROBE_TIMEOUT_MS / 1000} s.`);
    }
    if (code === Code.Unauthenticated) throw new SetupError(`${url} refused the token in ${tokenSource}.`);
    const unreachable = /ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|Name resolution failed/.exec(rawMessage);
    if (unreachable) throw new SetupError(`Cannot reach ${url} (${unreachable[0]}). Is ${kind} listening there?`);
    throw new SetupError(`${url} does not answer as ${kind} over ${protocol}: ${rawMessage}`);
  }
}
