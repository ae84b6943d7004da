import { once } from 'node:events';
import type { RequestListener } from 'node:http';
import { type AddressInfo, isIPv6, type Socket } from 'node:net';
import { createServer } from '@httptoolkit/httpolyglot';
import { messageOf, SetupError } from '../runner/case.js';

export interface ListenOptions {
  readonly host: string;
  readonly port: number;
  /** The address at which the target reaches this one, if that differs. */
  readonly advertise?: URL;
}

export interface Listener {
  /** With no trailing slash. */
  readonly url: string;
  close(): Promise<void>;
}

/** Serves HTTP/1.1 and cleartext HTTP/2 on one port. */
export async function listen(handler: RequestListener, { host, port, advertise }: ListenOptions): Promise<Listener> {
  const server = createServer(handler);
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => {
    if (sockets.has(socket)) return;
    sockets.add(socket.setNoDelay().once('close', () => sockets.delete(socket)));
  });
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw new SetupError(`Cannot listen: ${messageOf(error)}. See --host and --port.`);
  });
  const address = `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
  return {
    url: advertise?.href.replace(/\/$/, '') ?? address,
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      for (const socket of sockets) socket.destroy();
      await closed;
    },
  };
}
