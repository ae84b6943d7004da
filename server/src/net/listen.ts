import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

export type HttpRequest = http.IncomingMessage | http2.Http2ServerRequest;
export type HttpResponse = http.ServerResponse | http2.Http2ServerResponse;
export type HttpHandler = (request: HttpRequest, response: HttpResponse) => void;

export interface Address {
  /** 0 picks a free one. */
  readonly port: number;
  readonly host: string;
}

export interface Listener {
  readonly url: string;
  /** Gives replies in flight a moment to leave, then drops every connection. */
  close(): Promise<void>;
}

/** No HTTP/1 method starts like the HTTP/2 preface. */
const PREFACE = 'PRI';
const FIRST_BYTES_MS = 30_000;
const CLOSE_GRACE_MS = 500;

/** Serves HTTP/1.1 and cleartext HTTP/2 on one port. */
export async function listen(handler: HttpHandler, { port, host }: Address): Promise<Listener> {
  const sockets = new Set<net.Socket>();
  const sessions = new Set<http2.Http2Session>();
  const http1Server = http.createServer({ keepAliveTimeout: 75_000 }, handler);
  // The default of 10 MB would refuse new streams while a large request is in flight.
  const http2Server = http2.createServer({ maxSessionMemory: 1024 }, handler).on('session', (session) => {
    sessions.add(session.once('close', () => sessions.delete(session)));
  });
  const server = net.createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000 }, (socket) => {
    sockets.add(socket.on('error', () => {}).once('close', () => sockets.delete(socket)));
    sniff(socket, (isHttp2) => (isHttp2 ? http2Server : http1Server).emit('connection', socket));
  });
  await once(server.listen({ port, host, backlog: 4096 }), 'listening');
  // A server enforces its header and request timeouts only once it believes that it is listening.
  http1Server.emit('listening');
  return {
    url: `http://${net.isIPv6(host) ? `[${host}]` : host}:${(server.address() as net.AddressInfo).port}`,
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

function sniff(socket: net.Socket, route: (isHttp2: boolean) => void): void {
  const timer = setTimeout(() => socket.destroy(), FIRST_BYTES_MS).unref();
  const peek = (): void => {
    const start: Buffer | null = socket.read(PREFACE.length);
    if (!start) return;
    clearTimeout(timer);
    socket.off('readable', peek).unshift(start);
    route(start.toString('latin1') === PREFACE);
  };
  socket.on('readable', peek).once('close', () => clearTimeout(timer));
}
