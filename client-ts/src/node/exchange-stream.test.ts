import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { FencelineError } from '../errors.js';
import { ExchangeStream } from './exchange-stream.js';

test('closing gives up a connect that is under way, which would keep the process alive', async () => {
  const server = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const onSocket = vi.fn();
  subscribe('net.client.socket', onSocket);
  const stream = new ExchangeStream({ url: `http://127.0.0.1:${server.address().port}` }, { closed() {} });
  unsubscribe('net.client.socket', onSocket);
  stream.close(new FencelineError('unreachable', 'timed out'));
  expect(onSocket.mock.lastCall[0].socket.destroyed).toBe(true);
});
