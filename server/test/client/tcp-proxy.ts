import type { Socket } from 'node:net';
import { dial, serveTcp } from '../support/tcp.js';

const http2Preface = 'PRI * HTTP/2.0';

/** A loopback proxy in front of one server until the test ends, which breaks connections on request. */
export async function startProxy(target: string) {
  let silences = 0;
  const { port, cut } = await serveTcp((client) => {
    if (proxy.down) return void client.destroy();
    client.once('data', (first) => {
      const http2 = first.toString('latin1').startsWith(http2Preface);
      proxy.connections[http2 ? 'http2' : 'http1']++;
      if (http2 && proxy.http2 === 'refuse') return void client.end('HTTP/1.1 400 Bad Request\r\n\r\n');
      if (http2 && proxy.http2 === 'stall') return;
      const silencesBefore = silences;
      const live = () => silences === silencesBefore;
      const upstream = dial(Number(new URL(target).port), client, live);
      const relay = (to: Socket, direction: 'request' | 'response') => (chunk: Buffer) => {
        if (!live() || client.destroyed) return;
        if (proxy.cutWhen?.(chunk.toString('latin1'), direction)) proxy.cut();
        else to.write(chunk);
      };
      upstream.on('data', relay(client, 'response'));
      client.on('data', relay(upstream, 'request')).emit('data', first);
    });
  });

  const proxy = {
    url: `http://127.0.0.1:${port}`,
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
      cut();
    },
    /** The open connections stay open, and carry nothing more. */
    silence(): void {
      silences++;
    },
  };
  return proxy;
}
