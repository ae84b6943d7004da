import { once } from 'node:events';
import http2 from 'node:http2';
import net from 'node:net';
import { afterAll, expect, test } from 'vitest';
import { Agent } from '#client';
import { checkOrigin } from '../../src/net/cors.js';
import { startHost } from '../support/host.js';

const timing = { idleConnectionMs: 1500, heartbeatMs: 100 };
const [open, closed] = await Promise.all([startHost({ corsOrigins: ['https://App.example/'], timing }), startHost()]);
afterAll(() => Promise.all([open.close(), closed.close()]));

async function allowed({ url }, origin, method) {
  const { headers } = await fetch(`${url}/fenceline.v1.AgentService/AbortRun`, { method, headers: { origin } });
  return headers.get('access-control-allow-origin');
}

test.for(['OPTIONS', 'POST'])('%s is open only to the origins that were named', async (method) => {
  expect(await allowed(open, 'https://app.example', method)).toBe('https://app.example');
  expect(await allowed(open, 'https://app.example.test', method)).toBeNull();
  expect(await allowed(closed, 'https://app.example', method)).toBeNull();
});

test.for(['app.example', 'https://*.example', 'https://app.example/page', 'null'])('%s is no origin', (origin) => {
  expect(() => checkOrigin(origin)).toThrow('must be * or look like');
});

async function send({ url }, text) {
  const socket = net.connect(Number(new URL(url).port), '127.0.0.1');
  socket.write(text);
  return Buffer.concat(await socket.toArray()).toString();
}

test.for(['HTTP/1.0', 'HTTP/1.1\r\nconnection: close\r\nhost: a b'])(
  'a request with no usable host gets 400: %j',
  async (rest) => {
    expect(await send(closed, `POST /fenceline.v1.AgentService/AbortRun ${rest}\r\n\r\n`)).toContain(' 400 ');
  },
);

test('idle connections are closed, and a quiet run keeps its stream', async () => {
  const agent = (exchange) =>
    new Agent({
      ...open.connection,
      exchange,
      model: 'scripted',
      params: { script: [{ delayMs: 2000, text: 'Late' }] },
    });
  const [answered, unfinished, , ...runs] = await Promise.all([
    send(open, 'GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n'),
    send(open, 'GET /healthz HT'),
    once(http2.connect(open.url), 'close'),
    agent(true).run('Go'),
    agent(false).run('Go'),
  ]);
  expect([answered.includes(' 200 '), unfinished.includes(' 200 ')]).toEqual([true, false]);
  expect(runs.map(({ text }) => text)).toEqual(['Late', 'Late']);
});
