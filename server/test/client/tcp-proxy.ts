import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

const http2Preface = 'PRI * HTTP/2.0';

/** A loopback proxy in front of one server, which breaks connections on request. */
export async function startProxy(target: string) {
  const sockets = new Set<Socket>();
  const silenced = new WeakSet<Socket>();

  const server = createServer({ noDelay: true }, (client) => {
    track(client);
    if (proxy.down) return void client.destroy();
    client.once('data', (first) => {
      const http2 = first.toString('latin1').startsWith(http2Preface);
      proxy.connections[http2 ? 'http2' : 'http1']++;
      if (http2 && proxy.http2 === 'refuse') return void client.end('HTTP/1.1 400 Bad Request\r\n\r\n');
      if (http2 && proxy.http2 === 'stall') return;
      const upstream = track(connect({ host: '127.0.0.1', port: Number(new URL(target).port), noDelay: true }));
      relay(client, upstream, 'request')(first);
      relay(upstream, client, 'response');
    });
  });

  function track(socket: Socket): Socket {
    sockets.add(socket);
    return socket.on('error', () => {}).on('close', () => sockets.delete(socket));
  }

  function relay(from: Socket, to: Socket, direction: 'request' | 'response') {
    const forward = (chunk: Buffer): void => {
      if (silenced.has(from)) return;
      if (proxy.cutWhen?.(chunk.toString('latin1'), direction)) proxy.cut();
      else to.write(chunk);
    };
    from.on('data', forward).on('close', () => silenced.has(from) || to.destroy());
    return forward;
  }

  await once(server.listen(0, '127.0.0.1'), 'listening');
  const proxy = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    connections: { http1: 0, http2: 0 },
    cuts: 0,
    /** Drops every new connection. */
    down: false,
    http2: 'pass' as 'pass' | 'refuse' | 'stall',
    /** A chunk that matches is lost, and so are all open connections. */
    cutWhen: undefined as ((chunk: string, direction: 'request' | 'response') => boolean) | undefined,
    cutOnceAt(text: string, at: 'request' | 'response'): void {
      proxy.cutWhen = (chunk, direction) => {
        const matches = direction === at && chunk.includes(text);
        if (matches) proxy.cutWhen = undefined;
        return matches;
      };
    },
    cut(): void {
      proxy.cuts++;
      for (const socket of sockets) socket.destroy();
    },
    /** The open connections stay open, and carry nothing more. */
    silence(): void {
      for (const socket of sockets) silenced.add(socket);
    },
    async close(): Promise<void> {
      proxy.cut();
      await once(server.close(), 'close');
    },
  };
  return proxy;
}
