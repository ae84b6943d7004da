import { create, type DescMethod, fromBinary, toBinary } from '@bufbuild/protobuf';
import { createClient } from '@connectrpc/connect';
import { createConnectTransport } from '@connectrpc/connect-node';
import { LLMock } from '@copilotkit/aimock';
import { Client, credentials, Metadata } from '@grpc/grpc-js';
import { afterAll, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { z } from 'zod';
import { Agent, tool } from '#client';
import { AgentService, type RunFrame, StopReason } from '#proto';
import { startHost } from '../support/host.js';
import { API_KEY } from '../support/provider.js';
import { bridged, builtIn } from './adapters.js';
import { sharedProvider } from './harness.js';

const provider = await sharedProvider();
const mock = new LLMock({ port: 0, host: '127.0.0.1' });
mock.on({ hasToolResult: false }, { toolCalls: [{ name: 'lookup', arguments: '{"id":17}' }] });
mock.on({ hasToolResult: true }, { content: 'Order 17 has shipped.' });
await mock.start();

const adapters = [...builtIn, ...bridged];
const models = adapters.flatMap(([, build], n) => [
  [`strict-${n}`, build({ url: provider.url, apiKey: API_KEY })],
  [`aimock-${n}`, build({ url: mock.url, apiKey: API_KEY })],
]);
const host = await startHost({ env: provider.env, models: Object.fromEntries(models) });
afterAll(() => Promise.all([host.close(), mock.stop()]));

beforeEach(() =>
  provider.reply(
    { thinking: 'I should look.', text: 'Looking.', toolCalls: [{ tool: 'lookup', input: { id: 17 } }] },
    ({ raw }) => ({ text: raw.includes('order 17: shipped') ? 'Order 17 has shipped.' : 'I got no result.' }),
  ),
);

const lookup = tool({
  name: 'lookup',
  description: 'Finds an order',
  schema: z.object({ id: z.number() }),
  handler: ({ id }) => `order ${id}: shipped`,
});

const run = (model: string, more = {}) =>
  new Agent({ ...host.connection, model, tools: [lookup], thinking: 'auto', ...more }).stream('Where is order 17?');

describe('a two-step tool run through the Anthropic SDK', () => {
  const authorization = `Bearer ${host.token}`;

  it('works from the TypeScript client', async () => {
    const stream = run('claude-sonnet-4-6');
    const types: string[] = [];
    for await (const { type } of stream) if (type !== types.at(-1)) types.push(type);
    expect(types.join(' ')).toBe(
      'step_start thinking text_delta tool_call tool_result step_end step_start text_delta step_end done',
    );
    expect(await stream).toMatchObject({ text: 'Order 17 has shipped.', usage: { inputTokens: 20, outputTokens: 10 } });
    expect(provider.requests.map(({ headers }) => headers['user-agent'])).toEqual(
      Array(2).fill(expect.stringContaining('Anthropic/JS')),
    );
  });

  it("pays with a caller's own key", async () => {
    await run('claude-sonnet-4-6', { provider: { name: 'anthropic', apiKey: 'callers-own-key' } });
    expect(provider.requests.map(({ headers }) => headers.authorization)).toEqual(
      Array(2).fill('Bearer callers-own-key'),
    );
  });

  /** What a caller in any language does: read frames, and answer each dispatch. */
  async function drive(
    runAgent: (request) => AsyncIterable<RunFrame>,
    submitToolResult: (request) => Promise<unknown>,
  ) {
    const executorId = crypto.randomUUID();
    const settings = { model: 'claude-sonnet-4-6', tools: { tools: [{ name: 'lookup' }] } };
    let [runId, text] = ['', ''];
    for await (const { kind } of runAgent({ prompt: 'Where is order 17?', settings, executorId })) {
      if (kind.case === 'accepted') runId = kind.value.runId;
      if (kind.case === 'dispatch') {
        const value = JSON.stringify(`order ${JSON.parse(kind.value.inputJson).id}: shipped`);
        await submitToolResult({
          runId,
          callId: kind.value.callId,
          executorId,
          outcome: { case: 'outputJson', value },
        });
      }
      const event = kind.case === 'event' ? kind.value.kind : undefined;
      if (event?.case === 'textDelta') text += event.value.delta;
      if (event?.case === 'done') return { text, stopReason: event.value.stopReason };
    }
  }

  const expected = { text: 'Looking.Order 17 has shipped.', stopReason: StopReason.END_TURN };

  it('works from @grpc/grpc-js', async () => {
    const client = new Client(new URL(host.url).host, credentials.createInsecure());
    onTestFinished(() => client.close());
    const call = ({ parent, name, input, output }: DescMethod, request) =>
      [
        `/${parent.typeName}/${name}`,
        (message) => Buffer.from(toBinary(input, message)),
        (bytes) => fromBinary(output, bytes),
        create(input, request),
        Metadata.fromHttp2Headers({ authorization }),
      ] as const;
    const { runAgent, submitToolResult } = AgentService.method;
    const outcome = await drive(
      (request) => client.makeServerStreamRequest(...call(runAgent, request)).on('error', () => {}),
      (request) =>
        new Promise((resolve, reject) =>
          client.makeUnaryRequest(...call(submitToolResult, request), (error) => (error ? reject(error) : resolve(0))),
        ),
    );
    expect(outcome).toEqual(expected);
  });

  it('works as JSON over HTTP/1.1', async () => {
    const transport = createConnectTransport({ baseUrl: host.url, httpVersion: '1.1', useBinaryFormat: false });
    const client = createClient(AgentService, transport);
    const options = { headers: { authorization } };
    const outcome = await drive(
      (request) => client.runAgent(request, options),
      (request) => client.submitToolResult(request, options),
    );
    expect(outcome).toEqual(expected);
  });
});

describe.each(adapters.map(([name], n) => [name, n]))('a two-step tool run through %s', (_, n) => {
  it.each(['strict', 'aimock'])('works against the %s provider', async (name) => {
    const { text, stopReason, messages } = await run(`${name}-${n}`);
    expect([text, stopReason]).toEqual(['Order 17 has shipped.', 'end_turn']);
    expect(JSON.stringify(messages)).toContain('order 17: shipped');
  });
});
