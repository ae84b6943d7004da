import { once } from 'node:events';
import { createServer } from 'node:http';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { pino } from 'pino';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { Agent } from '#client';
import { ModelService, RejectionReason } from '#proto';
import { guarded } from '../../src/telemetry/logger.js';
import { chunk } from '../remote/hand-model.js';
import { startHost } from '../support/host.js';
import { serveRoutes } from '../support/served.js';
import { metric, mint, scrape } from './support.js';

const PRIVATE = 'confidential';

/** The fields of a protobuf message that have this number. */
function fields(bytes, wanted) {
  const reader = new BinaryReader(bytes);
  const found = [];
  while (reader.pos < reader.len) {
    const [number, type] = reader.tag();
    if (number !== wanted) reader.skip(type);
    else found.push(type === WireType.Varint ? Number(reader.int64()) : Buffer.from(reader.bytes()));
  }
  return found;
}

/** Reads an ExportTraceServiceRequest by OTLP's field numbers. */
const spansIn = (body) =>
  fields(body, 1)
    .flatMap((resource) => fields(resource, 2))
    .flatMap((scope) => fields(scope, 2))
    .map((span) => ({
      traceparent: `00-${fields(span, 1)[0].toString('hex')}-${fields(span, 2)[0].toString('hex')}-01`,
      parent: fields(span, 4)[0] && `00-${fields(span, 1)[0].toString('hex')}-${fields(span, 4)[0].toString('hex')}-01`,
      name: fields(span, 5).toString(),
      ...Object.fromEntries(
        fields(span, 9).map((pair) => {
          const [value] = fields(pair, 2);
          return [fields(pair, 1).toString(), fields(value, 1)[0]?.toString() ?? fields(value, 3)[0]];
        }),
      ),
    }));

const bodies = [];
const receiver = createServer(async (request, response) => {
  if (request.url === '/v1/traces') bodies.push(Buffer.concat(await request.toArray()));
  response.end();
});
await once(receiver.listen(0, '127.0.0.1'), 'listening');

const seen = {};
const adapter = await serveRoutes((router) =>
  router.service(ModelService, {
    getInfo: () => ({ info: { name: 'far', adapter: 'test' } }),
    async *send(_, { requestHeader }) {
      seen.adapter = requestHeader.get('traceparent');
      yield chunk('rejected', { reason: RejectionReason.PROVIDER_ERROR, message: `Bad key ${PRIVATE}` });
    },
  }),
);

const failing = (name) => ({
  name,
  description: 'Fails',
  handler(_, { traceparent }) {
    seen[name] = traceparent;
    throw new Error(PRIVATE);
  },
});
const calling = (tool) => ({
  model: 'scripted',
  systemPrompt: PRIVATE,
  params: { script: [{ text: PRIVATE, toolCalls: [{ tool, input: { PRIVATE } }] }] },
  tools: [failing(tool)],
});

const lines = [];
const host = await startHost({
  logger: pino({ level: 'debug' }, { write: (line) => lines.push(JSON.parse(line)) }),
  agents: { help: calling('onHost') },
  env: {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${receiver.address().port}`,
    FENCELINE_METRICS_TOKEN: 'scraper',
  },
});
afterAll(async () => {
  await host.close();
  receiver.close().closeAllConnections();
  adapter.close();
});

await host.clients.host.registerAdapter({ name: 'far', url: adapter.url, token: 'adapter-token' });
const run = await new Agent({ ...host.connection, ...calling('onClient') }).run(PRIVATE);
await new Agent({ ...host.connection, agent: 'help' }).run(PRIVATE);
await new Agent({ ...host.connection, model: 'far' }).run(PRIVATE).catch(() => {});

test('a run is logged with its ids, and without its text', () => {
  const { runId, sessionId } = run;
  expect(lines.filter((line) => line.run === runId && line.level >= 30)).toMatchObject([
    { msg: 'Run finished', tenant: 'default', session: sessionId, outcome: 'end_turn', steps: 2, inputTokens: 20 },
  ]);
  expect(lines).toContainEqual(expect.objectContaining({ msg: 'Model request failed', outcome: 'provider_error' }));
  expect(JSON.stringify(lines)).not.toContain(PRIVATE);
});

test('a logged error loses its secrets and its other properties', () => {
  let line = '';
  const env = { ANY_API_KEY: 'key-from-the-env' };
  const logger = guarded(pino({}, { write: (text) => (line = text) }), env, 'the-root-token');
  const message = `Saw key-from-the-env, the-root-token, sk-${'a'.repeat(20)} and postgres://me:hunter2@db/x`;
  logger.child({}).error({ err: Object.assign(new Error(message), { detail: PRIVATE }) }, 'Failed');
  expect(JSON.parse(line).err.message).toBe('Saw [redacted], [redacted], [redacted] and postgres://me:[redacted]@db/x');
  expect(line).not.toMatch(/confidential|hunter2|from-the-env/);
});

test('metrics count runs, steps, tokens and tool calls', async () => {
  const series = {
    'fenceline_run_duration_seconds_count{outcome="end_turn"}': 2,
    'fenceline_run_duration_seconds_count{outcome="provider_error"}': 1,
    'fenceline_model_request_duration_seconds_count{adapter="scripted",outcome="succeeded"}': 4,
    'fenceline_tool_call_duration_seconds_count{outcome="tool_failed"}': 2,
    'fenceline_tokens_total{adapter="scripted",type="output"}': 20,
    fenceline_steps_total: 5,
    fenceline_ready: 1,
  };
  for (const [name, value] of Object.entries(series)) expect(await metric(host, name), name).toBe(value);
  expect(await metric(host, 'process_resident_memory_bytes')).toBeGreaterThan(0);
  expect(await scrape(host)).not.toContain(PRIVATE);
});

test("metrics need an admin's token or the scraper's, which opens nothing else", async () => {
  const status = async (token, path = '/metrics') =>
    (await fetch(host.url + path, { headers: { authorization: `Bearer ${token}` } })).status;
  const tokens = ['', (await mint(host)).token, 'scraper', host.token];
  expect(await Promise.all(tokens.map((token) => status(token)))).toEqual([401, 403, 200, 200]);
  expect(await status('scraper', '/fenceline.v1.HostService/ListModels?encoding=json&message={}')).toBe(401);
});

test('spans reach an OTLP receiver, and tools and adapters get their context', async () => {
  await new Agent({ ...host.connection, ...calling(PRIVATE), tools: [] }).run('Call a tool that is made up');
  await host.close();
  const spans = bodies.flatMap(spansIn);
  const [root, ...children] = spans.filter((span) => span['fenceline.run.id'] === run.runId).reverse();
  expect(root).toMatchObject({
    name: 'invoke_agent',
    parent: undefined,
    'gen_ai.conversation.id': run.sessionId,
    'gen_ai.usage.input_tokens': 20,
  });
  expect(children).toMatchObject([
    { name: 'chat scripted', parent: root.traceparent, 'gen_ai.usage.output_tokens': 5 },
    { name: 'execute_tool onClient', parent: root.traceparent, traceparent: seen.onClient },
    { name: 'chat scripted', parent: root.traceparent, 'gen_ai.provider.name': 'scripted' },
  ]);
  const named = (name) => spans.find((span) => span.name === name);
  expect(named('execute_tool onHost')).toMatchObject({ traceparent: seen.onHost, 'error.type': 'tool_failed' });
  expect(named('chat far')).toMatchObject({ traceparent: seen.adapter, 'error.type': 'provider_error' });
  expect(Buffer.concat(bodies).includes(PRIVATE)).toBe(false);
});

test('without an endpoint nothing is traced, and metrics can be turned off', async () => {
  const quiet = await startHost({ env: { FENCELINE_METRICS: 'off' } });
  onTestFinished(quiet.close);
  await new Agent({ ...quiet.connection, ...calling('untraced') }).run('Go');
  expect(seen).toHaveProperty('untraced', undefined);
  expect(await scrape(quiet)).toBe('metrics are off\n');
});
