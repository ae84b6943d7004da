import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import tls from 'node:tls';
import { ConfigError } from '#client';
import { messageOf } from '../errors.js';
import { defaultTiming, MAX_TIMER_MS, type Timing } from '../timing.js';

export type HttpRequest = http.IncomingMessage | http2.Http2ServerRequest;
export type HttpResponse = http.ServerResponse | http2.Http2ServerResponse;
export type HttpHandler = (request: HttpRequest, response: HttpResponse) => void;

export interface Address {
  /** 0 picks a free one. */
  readonly port: number;
  readonly host: string;
  /** A certificate chain and its key, in PEM. With them the port serves only TLS. */
  readonly tls?: { readonly cert: string | Buffer; readonly key: string | Buffer };
}

export interface Listener {
  readonly url: string;
  /** Gives replies in flight a moment to leave, then drops every connection. */
  close(): Promise<void>;
}

type Route = (socket: net.Socket, isHttp2: boolean) => void;

/** No HTTP/1 method starts like the HTTP/2 preface. */
const PREFACE = 'PRI';
const FIRST_BYTES_MS = 30_000;
/** With the default of 64 KiB, an upload would wait a round trip for every 64 KiB. */
const WINDOW_BYTES = 1024 * 1024;
/** The default memory of 10 MB would refuse new streams while a large request is in flight. */
const HTTP2_OPTIONS = { maxSessionMemory: 1024, settings: { initialWindowSize: WINDOW_BYTES } };
const CLOSE_GRACE_MS = 500;
const SOCKET_OPTIONS = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000 };

/** Serves HTTP/1.1 and HTTP/2 on one port. */
export async function listen(
  handler: HttpHandler,
  { port, host, tls: identity }: Address,
  { idleConnectionMs, heartbeatMs }: Timing = defaultTiming,
): Promise<Listener> {
  // A healthy stream is never this quiet.
  const idleMs = Math.min(Math.max(idleConnectionMs, 2 * heartbeatMs), MAX_TIMER_MS);
  const sockets = new Set<net.Socket>();
  const sessions = new Set<http2.Http2Session>();

  function handle(request: HttpRequest, response: HttpResponse): void {
    try {
      handler(request, response);
    } catch {
      // Connect throws on a request whose host is missing or forms no URL.
      response.statusCode = 400;
      response.end();
    }
  }

  const http1Server = http.createServer({ keepAliveTimeout: idleMs }, handle).setTimeout(idleMs);
  const http2Server = http2.createServer(HTTP2_OPTIONS, handle).on('session', (session) => {
    session.setLocalWindowSize(4 * WINDOW_BYTES);
    sessions.add(session.once('close', () => sessions.delete(session)));
    session.setTimeout(idleMs, () => session.destroy());
  });
  const route: Route = (socket, isHttp2) => void (isHttp2 ? http2Server : http1Server).emit('connection', socket);
  const server = identity
    ? secureServer(identity, route)
    : net.createServer(SOCKET_OPTIONS, (raw) => sniff(raw, route));
  server.on('connection', (socket: net.Socket) => {
    sockets.add(socket.on('error', () => {}).once('close', () => sockets.delete(socket)));
  });
  await once(server.listen({ port, host, backlog: 4096 }), 'listening');
  // A server enforces its header and request timeouts only once it believes that it is listening.
  http1Server.emit('listening');
  const authority = `${net.isIPv6(host) ? `[${host}]` : host}:${(server.address() as net.AddressInfo).port}`;
  return {
    url: `${identity ? 'https' : 'http'}://${authority}`,
    async close() {
      const closed = once(server.close(), 'close');
      http1Server.close();
      for (const session of sessions) session.close();
      await Promise.race([closed, sleep(CLOSE_GRACE_MS, undefined, { ref: false })]);
      for (const session of sessions) session.destroy();
      for (const socket of sockets) socket.destroy();
    },
  };
}

function secureServer(identity: NonNullable<Address['tls']>, route: Route): net.Server {
  const options = {
    ...SOCKET_OPTIONS,
    ...identity,
    ALPNProtocols: ['h2', 'http/1.1'],
    handshakeTimeout: FIRST_BYTES_MS,
  };
  try {
    return tls
      .createServer(options, (socket) => route(socket, socket.alpnProtocol === 'h2'))
      .on('tlsClientError', (_, socket) => socket.destroy());
  } catch (error) {
    throw new ConfigError(
      'invalid_tls',
      `The TLS certificate and key are not a matching PEM pair: ${messageOf(error)}`,
    );
  }
}

function sniff(socket: net.Socket, route: Route): void {
  const timer = setTimeout(() => socket.destroy(), FIRST_BYTES_MS).unref();
  const peek = (): void => {
    const start: Buffer | null = socket.read(PREFACE.length);
    if (!start) return;
    clearTimeout(timer);
    socket.off('readable', peek).unshift(start);
    route(socket, start.toString('latin1') === PREFACE);
  };
  socket.on('readable', peek).once('close', () => clearTimeout(timer));
}
