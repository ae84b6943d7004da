import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { RejectionReason } from '#proto';
import { anthropic } from '../../src/models/anthropic/index.js';
import { openai } from '../../src/models/openai/index.js';
import { API_KEY } from '../support/provider.js';
import { ask, sharedProvider, TestContext } from './harness.js';

const provider = await sharedProvider();
afterEach(() => vi.unstubAllEnvs());

describe.for([
  { prefix: 'ANTHROPIC', build: anthropic, baseUrl: provider.url },
  { prefix: 'OPENAI', build: openai, baseUrl: provider.openaiUrl },
])('$prefix', ({ prefix, build, baseUrl }) => {
  const model = () => build({ model: 'm', apiKey: API_KEY, baseUrl });

  it("sends the environment's headers to the environment's address only", async () => {
    vi.stubEnv(`${prefix}_CUSTOM_HEADERS`, 'X-Gateway: hunter2\r\n Authorization : Bearer gateways-own');
    for (const url of [baseUrl, 'http://127.0.0.1:1']) {
      vi.stubEnv(`${prefix}_BASE_URL`, url);
      await ask(model());
    }
    expect(provider.requests.map(({ headers }) => [headers['x-gateway'], headers.authorization])).toEqual([
      ['hunter2', 'Bearer gateways-own'],
      [undefined, `Bearer ${API_KEY}`],
    ]);
  });

  it('withholds them too if the environment changes before the first send', async () => {
    vi.stubEnv(`${prefix}_BASE_URL`, baseUrl);
    const early = model();
    vi.stubEnv(`${prefix}_BASE_URL`, 'http://127.0.0.1:1').stubEnv(`${prefix}_CUSTOM_HEADERS`, 'X-Gateway: hunter2');
    await ask(early);
    expect(provider.requests[0].headers).not.toHaveProperty('x-gateway');
  });

  it('asks for a reply that is not compressed', async () => {
    await ask(model());
    expect(provider.requests[0].headers['accept-encoding']).toBe('identity');
  });
});

it('keeps ANTHROPIC_API_KEY from another server', () => {
  vi.stubEnv('ANTHROPIC_API_KEY', API_KEY).stubEnv('ANTHROPIC_BASE_URL', 'http://127.0.0.1:1');
  expect(() => anthropic({ model: 'm', baseUrl: provider.url })).toThrow('pass apiKey');
});

it('passes over empty events', async () => {
  const body = 'data:\n\ndata: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}\n\n';
  provider.reply({ raw: { status: 200, headers: { 'content-type': 'text/event-stream' }, body } });
  const reply = await ask(openai({ model: 'm', apiKey: API_KEY, baseUrl: provider.openaiUrl }));
  expect(reply).toMatchObject({ text: 'Hi', error: undefined });
});

it('tunnels https, and nothing else, through HTTPS_PROXY', async () => {
  const tunnels: unknown[] = [];
  const proxy = createServer().on('connect', ({ url }, socket) => {
    tunnels.push(url);
    socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  const context = new TestContext();
  const send = (baseUrl) => ask(anthropic({ model: 'm', apiKey: API_KEY, baseUrl }), {}, context);
  const secure = provider.url.replace('http:', 'https:');

  vi.stubEnv('no_proxy', '').stubEnv('https_proxy', '').stubEnv('HTTPS_PROXY', 'me:hunter2@127.0.0.1:1');
  expect((await send(secure)).rejected?.message).toMatch(/HTTPS_PROXY must be a URL, such as [^@]*$/);
  vi.stubEnv('HTTPS_PROXY', `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`);
  expect((await send(secure)).rejected?.reason).toBe(RejectionReason.SERVER_ERROR);
  expect(context.fences).toBe(0);
  expect((await send(provider.url)).text).toBe('Hello there.');
  expect(tunnels).toEqual([new URL(secure).host]);
});
