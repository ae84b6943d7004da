import { once } from 'node:events';
import http from 'node:http';
import { gzipSync } from 'node:zlib';
import { create, toBinary } from '@bufbuild/protobuf';
import { createClient } from '@connectrpc/connect';
import { compressionBrotli, compressionGzip } from '@connectrpc/connect-node';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { Agent, connect } from '#client';
import { AgentService, ArtifactService, PutArtifactRequestSchema, SessionService } from '#proto';
import { collect } from '../support/async.js';
import { startHost } from '../support/host.js';
import { callMethod, codeOf, metric, mint, openUntil, outcome, scripted, transports } from './support.js';

const requestBytes = 400_000;
const limits = { requestBytes, requestFields: 1000, bufferedBytes: 500_000, runsPerTenant: 2, runsPerNode: 3 };
const host = await startHost({ limits: { ...limits, streamsPerTenant: 4 } });
afterAll(host.close);
const { token, url } = host;
const { putArtifact } = ArtifactService.method;
const { runAgent, exchange } = AgentService.method;

function artifactRequestOf(bytes) {
  const request = create(PutArtifactRequestSchema, { mediaType: 'a/b', data: new Uint8Array(bytes - 9) });
  expect(toBinary(PutArtifactRequestSchema, request)).toHaveLength(bytes);
  return request;
}

const authorization = `Bearer ${token}`;
const pathOf = ({ parent, name }) => `/${parent.typeName}/${name}`;

async function post(method, body, headers = {}) {
  const init = { method: 'POST', body, headers: { authorization, 'content-type': 'application/json', ...headers } };
  return (await fetch(url + pathOf(method), { ...init, duplex: 'half' })).json();
}

/** Sends the start of a large request, and no more. */
function startUpload(server, headers, bytes = 0) {
  const request = http.request(server.url + pathOf(putArtifact), {
    method: 'POST',
    headers: { 'content-type': 'application/proto', ...headers },
  });
  request.on('error', () => {}).write(Buffer.alloc(bytes + 1));
  onTestFinished(() => void request.destroy());
  const reply = once(request, 'response').then(async ([response]) => JSON.parse((await response.toArray()).join('')));
  reply.catch(() => {});
  return { request, reply };
}

const gauge = (name) => metric(host, `fenceline_${name}`);

describe.for(Object.keys(transports))('over %s', (protocol) => {
  test.for([undefined, compressionGzip, compressionBrotli])(
    'requestBytes is exact, and counts after decompression: $name',
    async (sendCompression) => {
      const transport = transports[protocol](url, { sendCompression });
      const put = (bytes) => outcome(callMethod(transport, putArtifact, token, artifactRequestOf(bytes)));
      const refusal = { code: 'limit_exceeded', limit: 'requestBytes' };
      expect(await put(requestBytes)).toEqual({ code: 'ok' });
      expect(await put(requestBytes + 1)).toMatchObject(refusal);
      const prompt = 'a'.repeat(requestBytes);
      expect(await outcome(callMethod(transport, runAgent, token, { prompt }))).toMatchObject(refusal);
    },
  );

  test.for([true, false])('many tiny fields are refused before they are built (binary: %s)', async (binary) => {
    const transport = transports[protocol](url, { useBinaryFormat: binary });
    const settings = { tools: { tools: Array(1001).fill({}) } };
    expect(await outcome(callMethod(transport, runAgent, token, { settings }))).toMatchObject({
      limit: 'requestFields',
    });
  });

  test.for([true, false])('a message of another type gets a coded error (binary: %s)', async (useBinaryFormat) => {
    const transport = transports[protocol](url, { useBinaryFormat });
    // Its first field is bytes, which are not the UTF-8 that these methods expect there.
    const request = { data: Uint8Array.of(0xff), mediaType: '\u0007' };
    for (const method of [SessionService.method.importSession, runAgent]) {
      const mistaken = { ...method, input: PutArtifactRequestSchema };
      expect(await codeOf(callMethod(transport, mistaken, token, request))).toBe('invalid_request');
    }
  });
});

test('an Exchange has the same limits', async () => {
  const send = (calls) =>
    outcome(
      collect(
        createClient(AgentService, transports.grpc(url)).exchange(
          (async function* () {
            yield { calls };
          })(),
          { headers: { authorization } },
        ),
      ),
    );
  const large = { request: { case: 'runAgent', value: { prompt: 'a'.repeat(requestBytes) } } };
  expect(await send([large])).toMatchObject({ limit: 'requestBytes' });
  expect(await send(Array(1001).fill({}))).toMatchObject({ limit: 'requestFields' });
  expect(await codeOf(callMethod(transports.grpc(url), exchange, token))).toBe('ok');
});

test('bad JSON bodies are told what is wrong', async () => {
  const gzip = { 'content-encoding': 'gzip' };
  const chunked = new Blob([' '.repeat(requestBytes + 1)]).stream();
  expect((await post(putArtifact, chunked)).message).toContain('requestBytes');
  expect((await post(putArtifact, gzipSync(Buffer.alloc(20_000_000)), gzip)).message).toContain('requestBytes');
  expect((await post(putArtifact, 'plain', gzip)).message).toContain('it is not gzip');
  const misspelt = await post(putArtifact, '{"mediaTyp": ""}');
  expect(misspelt).toMatchObject({ code: 'invalid_argument', message: expect.stringContaining('"mediaTyp"') });
  expect(misspelt.details).toHaveLength(1);
});

test('a GET meets the same checks', async () => {
  const transport = transports.connect(url, { useHttpGet: true, sendCompression: compressionGzip });
  const get = (sessionId, as = token) =>
    codeOf(callMethod(transport, SessionService.method.getSession, as, { sessionId }));
  expect(await get('a')).toBe('session_not_found');
  expect(await get('a'.repeat(requestBytes))).toBe('limit_exceeded');
  expect(await get('a', 'wrong')).toBe('unauthenticated');
});

test('a wrong token, or a declared size over the limit, is refused before the body arrives', async () => {
  expect((await startUpload(host, { authorization: 'Bearer wrong' }).reply).code).toBe('unauthenticated');
  const { reply } = startUpload(host, { authorization, 'content-length': requestBytes + 1 });
  expect((await reply).message).toContain('requestBytes');
});

test('a request that stalls is ended', async () => {
  const impatient = await startHost({ timing: { requestMs: 200 } });
  onTestFinished(impatient.close);
  expect((await startUpload(impatient, { authorization }).reply).message).toContain('requestMs');
});

test('large requests are shed while memory is taken, and small ones pass', async () => {
  const put = (bytes) => outcome(host.clients.artifacts.putArtifact(artifactRequestOf(bytes)));
  const { request } = startUpload(host, { authorization }, 350_000);
  await expect.poll(() => gauge('buffered_bytes'), { timeout: 30_000 }).toBe(350_001);
  expect(await put(300_000)).toMatchObject({ code: 'overloaded', limit: 'bufferedBytes', retryAfterMs: 1000 });
  expect(await put(20_000)).toEqual({ code: 'ok' });
  request.destroy();
  await expect.poll(() => gauge('buffered_bytes'), { timeout: 30_000 }).toBe(0);
  expect(await put(300_000)).toEqual({ code: 'ok' });
});

test('runs and streams are limited for each tenant and for the node, and room comes back', async () => {
  const silent = { prompt: 'Wait', settings: scripted([{ delayMs: 600_000 }]) };
  const [one, two] = [await mint(host, { tenant: 'one' }), await mint(host, { tenant: 'two' })];
  const start = (caller) => openUntil(caller.agents.runAgent(silent));
  const runs = [await start(one), await start(one)];
  expect(await outcome(start(one))).toMatchObject({ code: 'overloaded', limit: 'runsPerTenant' });
  const other = await start(two);
  expect(await outcome(start(two))).toMatchObject({ code: 'overloaded', limit: 'runsPerNode' });
  const watches = await Promise.all([1, 2, 3].map(() => outcome(openUntil(one.agents.watchRun(runs[0])))));
  expect(watches.map(({ code, limit }) => limit ?? code).sort()).toEqual(['ok', 'ok', 'streamsPerTenant']);

  await Promise.all([...runs.map((run) => one.agents.abortRun(run)), two.agents.abortRun(other)]);
  await expect.poll(() => gauge('streams'), { timeout: 30_000 }).toBe(0);
  const agent = new Agent({ url, token: one.token, model: 'scripted' });
  expect((await agent.run('Again')).text).toBe('Again');
});

test('a call in process has the same limits', async () => {
  const { artifacts } = connect({ transport: host.host.transport });
  expect(await outcome(artifacts.putArtifact(artifactRequestOf(requestBytes + 1)))).toMatchObject({
    limit: 'requestBytes',
  });
});
