import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';

/** A loopback port until the test ends. `cut` drops the connections that it has. */
export async function serveTcp(handle: (socket: Socket) => void) {
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.on('error', () => {}).once('close', () => sockets.delete(socket)));
    handle(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => {
    server.close();
    cut();
  });
  return { port: (server.address() as AddressInfo).port, cut };
}

/** The onward connection for `near`. While `linked`, each ends with the other, after delivering what it was given. */
export function dial(port: number, near: Socket, linked = () => true) {
  const far = connect({ port, host: '127.0.0.1', noDelay: true }).on('error', () => {});
  far.once('close', () => linked() && near.destroySoon());
  near.once('close', () => linked() && far.destroySoon());
  return far;
}
