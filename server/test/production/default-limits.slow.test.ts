// The real limits, at their real sizes, on a process with a small heap.
import { readFileSync } from 'node:fs';
import { create, toBinary } from '@bufbuild/protobuf';
import { compressionGzip } from '@connectrpc/connect-node';
import { afterAll, expect, test } from 'vitest';
import { Agent, connect } from '#client';
import { ArtifactService, RunAgentRequestSchema } from '#proto';
import { defaultLimits as limits } from '../../src/limits.js';
import { collect, eventually } from '../support/async.js';
import { freshDatabase } from '../support/databases.js';
import { startServer } from '../support/process.js';
import { callMethod, metric, openUntil, outcome, scripted, transports } from './support.js';

const MiB = 1024 * 1024;
const server = await startServer({
  env: { ...(await freshDatabase('postgres')), NODE_OPTIONS: '--max-old-space-size=384' },
});
afterAll(() => server.stop());

/** Like a stock gRPC client, it fails on a frame over 4 MiB. */
const transport = transports.grpc(server.url, { readMaxBytes: 4 * MiB, nodeOptions: { maxSessionMemory: 1024 } });
const { agents, artifacts, sessions } = connect({ transport, token: server.token });

const run = (request) => collect(agents.runAgent({ prompt: 'Go', settings: scripted([{ text: 'Done' }]), ...request }));
const withSettings = (settings) => run({ settings: scripted([], settings) });
const inline = (bytes, fill = 1) => ({
  kind: {
    case: 'attachment',
    value: { source: { case: 'inline', value: { mediaType: 'image/png', data: Buffer.alloc(bytes, fill) } } },
  },
});

function requestOf(bytes) {
  const sized = (second) => ({
    prompt: 'Go',
    settings: scripted([{ text: 'Done' }]),
    parts: [inline(24 * MiB), inline(second, 2)],
  });
  const overhead = toBinary(RunAgentRequestSchema, create(RunAgentRequestSchema, sized(23 * MiB))).length - 23 * MiB;
  return sized(bytes - overhead);
}

test.for(
  Object.entries({
    requestBytes: (n) => run(requestOf(n)),
    artifactBytes: (n) => artifacts.putArtifact({ mediaType: 'a/b', data: Buffer.alloc(n) }),
    toolsPerAgent(n) {
      const tools = Array.from({ length: n }, (_, i) => ({
        name: `tool${i}`,
        inputSchemaJson: JSON.stringify({ type: 'object', required: [`field${i}`] }),
      }));
      return withSettings({ tools: { tools } });
    },
    jsonDepth: (n) => withSettings({ outputSchemaJson: `${'{"items":'.repeat(n - 1)}{}${'}'.repeat(n - 1)}` }),
    maxSteps: (n) => withSettings({ maxSteps: n }),
    attachmentsPerMessage: (n) => run({ parts: Array(n).fill(inline(1)) }),
  }),
)('%s is accepted, and one more is refused by name', async ([limit, attempt]) => {
  expect(await outcome(attempt(limits[limit]))).toEqual({ code: 'ok' });
  expect(await outcome(attempt(limits[limit] + 1))).toMatchObject({ code: 'limit_exceeded', limit });
});

test.for([true, false])(
  'the client sends large prompts at once on a new connection (exchange: %s)',
  async (exchange) => {
    const agent = new Agent({
      ...server.connection,
      exchange,
      model: 'scripted',
      params: { script: [{ text: 'Seen' }] },
    });
    const send = (bytes) => agent.run(['Look', { mediaType: 'image/png', data: Buffer.alloc(bytes) }]);
    const [large, over] = await Promise.allSettled([send(limits.artifactBytes), send(limits.requestBytes)]);
    expect(large).toMatchObject({ value: { text: 'Seen' } });
    expect(over).toMatchObject({ reason: { code: 'limit_exceeded' } });
  },
);

test('no frame is over 4 MiB, however large the prompt, the reply, a call or its result', async () => {
  const wide = (chars) => '語'.repeat(chars);
  const call = { tool: 'big', input: { text: wide(900_000) } };
  const settings = scripted([{ toolCalls: [call] }], { tools: { tools: [{ name: 'big' }] } });
  const live = await openUntil(agents.runAgent({ prompt: 'Go', settings, executorId: 'one' }), 'dispatch');
  const result = { case: 'outputJson', value: JSON.stringify(wide(3_000_000)) };
  await agents.submitToolResult({ ...live, callId: live.frame.callId, executorId: 'one', outcome: result });
  await collect(live.rest);

  const { sessionId } = live;
  const prompt = wide(3_000_000);
  const frames = await run({ sessionId, prompt, settings: scripted() });
  const deltas = frames.flatMap(({ kind }) =>
    kind.value.kind?.case === 'textDelta' ? kind.value.kind.value.delta : [],
  );
  expect(deltas.join('') === prompt).toBe(true);
  for (const turn of [1, 2]) {
    await collect(agents.watchRun({ runId: `${sessionId}.${turn}` }));
    await agents.getRun({ runId: `${sessionId}.${turn}`, timeline: true });
  }
  let page = { nextPageToken: '' };
  do page = await sessions.listMessages({ sessionId, pageToken: page.nextPageToken });
  while (page.nextPageToken);
  await collect(sessions.exportSession({ sessionId }));
});

test('twenty requests that each inflate past the limit, and millions of empty fields, are refused', async () => {
  const bomb = await compressionGzip.compress(Buffer.alloc(2 * limits.requestBytes));
  const bombing = transports.connect(server.url, {
    sendCompression: { ...compressionGzip, compress: async () => bomb },
    compressMinBytes: 0,
  });
  const send = () =>
    outcome(callMethod(bombing, ArtifactService.method.putArtifact, server.token, { mediaType: 'a/b' }));
  for (const { limit } of await Promise.all(Array.from({ length: 20 }, send))) {
    expect(['requestBytes', 'bufferedBytes']).toContain(limit);
  }
  // After its first tag, this is `parts {}` twenty million times.
  const data = Buffer.alloc(40_000_001, Uint8Array.of(0, 0x22));
  const request = { ...create(RunAgentRequestSchema), $unknown: [{ no: 4, wireType: 2, data }] };
  expect(await outcome(collect(agents.runAgent(request)))).toMatchObject({ limit: 'requestFields' });
});

test('the server held nothing back, and stayed under 1 GiB', async () => {
  expect((await new Agent({ ...server.connection, model: 'scripted' }).run('Alive')).text).toBe('Alive');
  await eventually(async () => expect(await metric(server, 'fenceline_buffered_bytes')).toBe(0));
  const peakKiB = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.child.pid}/status`, 'utf8'))[1];
  console.info(`Peak memory: ${Math.round(peakKiB / 1024)} MiB`);
  expect(peakKiB / 1024).toBeLessThan(1024);
});
