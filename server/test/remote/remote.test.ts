import { once } from 'node:events';
import { createServer } from 'node:http';
import { create } from '@bufbuild/protobuf';
import { Code, ConnectError } from '@connectrpc/connect';
import { expect, onTestFinished, test } from 'vitest';
import { ContextGrantSchema, LookupStatus, ModelService, RejectionReason } from '#proto';
import { ok } from '../../src/models/model.js';
import { remote } from '../../src/models/remote/index.js';
import { serveModel } from '../../src/models/remote/serve-model.js';
import { collect } from '../support/async.js';
import { reservePort } from '../support/ports.js';
import { serveRoutes } from '../support/served.js';
import { chunk, done, handModel, memoryContext, requestOf } from './hand-model.js';

const token = 'adapter-secret';
const context = memoryContext({
  grant: create(ContextGrantSchema, { url: 'http://127.0.0.1', token: 'grant-secret' }),
});
const unavailable = (message) => ({ name: 'ConfigError', code: 'adapter_unavailable', message });

/** `remote()` against a ModelService written by hand. */
async function against(methods) {
  const getInfo = () => ({ info: { name: 'raw', adapter: 'test', lookup: true } });
  const { url, close } = await serveRoutes((router) => router.service(ModelService, { getInfo, ...methods }));
  onTestFinished(close);
  return remote({ url, token });
}

test.each(['', 'localhost:7500', 'ftp://127.0.0.1', 'http://me:secret@127.0.0.1', 'http://127.0.0.1?key=secret'])(
  'the URL %j is refused without being quoted',
  async (url) => {
    const message = "An adapter's URL must start with http:// or https://, and hold no credentials or query";
    await expect(remote({ url, token })).rejects.toMatchObject(unavailable(message));
  },
);

test('a wrong token, then a stopped adapter, are each named', async () => {
  const { url, close } = await serveModel(handModel(Array), { port: await reservePort(), token });
  await expect(remote({ url, token: 'wrong' })).rejects.toMatchObject(unavailable(expect.stringMatching(/its token/)));
  await close();
  await expect(remote({ url, token })).rejects.toMatchObject(unavailable(expect.stringContaining(url)));
});

test('an adapter that is back is used at once', async () => {
  const port = await reservePort();
  const first = await serveModel(handModel(Array), { port, token });
  const { url } = first;
  await expect(serveModel(handModel(Array), { port, token })).rejects.toMatchObject({ code: 'listen_failed' });
  await first.close();
  await expect(remote({ url, token })).rejects.toThrow(url);
  onTestFinished((await serveModel(handModel(Array), { port, token })).close);
  expect((await remote({ url, token })).info.name).toBe('hand');
});

test('a server that is no adapter is unavailable', async () => {
  const server = createServer((_, response) => response.end('Hello'));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${server.address().port}`;
  await expect(remote({ url, token })).rejects.toMatchObject(unavailable(expect.stringContaining(url)));
  await expect(against({ getInfo: () => ({}) })).rejects.toMatchObject(unavailable(expect.stringMatching(/GetInfo/)));
});

test('a stream without a terminal chunk throws', async () => {
  const model = await against({
    async *send() {
      yield chunk('textDelta', 'Hel');
    },
  });
  await expect(collect(model.send(requestOf(), context))).rejects.toThrow(/without a done or rejected/);
});

test('a reply ends at its terminal chunk, whatever the adapter does next', async () => {
  const model = await against({
    async *send(_, { signal }) {
      yield* [done, chunk('textDelta', 'And more')];
      await once(signal, 'abort');
    },
  });
  expect(await collect(model.send(requestOf(), context))).toEqual([done]);
});

test('tokens that an adapter quotes go no further', async () => {
  const message = `Got ${token} and grant-secret`;
  const model = await against({
    async *send({ attempt }) {
      if (attempt === 2) throw new ConnectError(message);
      yield chunk('rejected', { reason: RejectionReason.PROVIDER_ERROR, message });
    },
  });
  const [rejected] = await collect(model.send(requestOf(), context));
  expect(rejected.kind.value.message).toBe('Got [redacted] and [redacted]');
  await expect(collect(model.send({ ...requestOf(), attempt: 2 }, context))).rejects.toThrow(
    'Got [redacted] and [redacted]',
  );
});

test.each([
  ['found without a completion', () => ({ status: LookupStatus.FOUND }), LookupStatus.UNKNOWN],
  ['of an undefined status', () => ({ status: 99 }), LookupStatus.UNKNOWN],
  ['that fails', () => Promise.reject(new ConnectError('Oops', Code.Internal)), LookupStatus.UNKNOWN],
  ['out of reach', () => Promise.reject(new ConnectError('Later', Code.Unavailable)), LookupStatus.NOT_FOUND],
])('a lookup %s is an answer, not a throw', async (_, lookup, status) => {
  const model = await against({ lookup });
  expect(await model.lookup('request', context)).toEqual(ok({ status }));
});
