import { once } from 'node:events';
import { create } from '@bufbuild/protobuf';
import fc from 'fast-check';
import { pino } from 'pino';
import { afterAll, afterEach, expect, onTestFinished, test } from 'vitest';
import { Agent } from '#client';
import { ModelChunkSchema, ModelContextService, ModelService, PermissionMode } from '#proto';
import { builtIn } from '../models/adapters.js';
import { done, handModel } from '../remote/hand-model.js';
import { collect } from '../support/async.js';
import { startHost } from '../support/host.js';
import { API_KEY, startProvider } from '../support/provider.js';
import { framesOf } from '../support/provider-streams.js';
import { serveRoutes } from '../support/served.js';
import { awkwardText, fuzzing, messageOf } from './arbitrary.js';
import { callMethod, hostAgent, methods, openUntil, outcome, scripted, transports } from './support.js';

const provider = await startProvider();
const logged = [];
let chunks = [];
const models = {
  generated: handModel(async function* () {
    yield* chunks.splice(0).map((chunk) => create(ModelChunkSchema, chunk));
    yield done;
  }),
  ...Object.fromEntries(builtIn.map(([, build], i) => [`model${i}`, build({ url: provider.url, apiKey: API_KEY })])),
};
const logger = pino({ level: 'error' }, { write: (line) => logged.push(JSON.parse(line)) });
const host = await startHost({ models, logger, agents: { help: hostAgent } });
afterAll(async () => {
  await host.close();
  await provider.close();
});
afterEach(() => expect(logged.splice(0)).toEqual([]));

const { agents, artifacts, schedules } = host.clients;
const grpc = transports.grpc(host.url);
const tools = { tools: [{ name: 'pay', inputSchemaJson: '{"type":"object"}' }] };
const calling = (more) => scripted([{ toolCalls: [{ tool: 'pay' }] }], { tools, ...more });

async function expectCoded(method, token, request, transport = grpc) {
  const { code, message } = await outcome(callMethod(transport, method, token, request));
  expect(code, message).not.toMatch(/^(internal|uncoded)/);
}

/** A finished run, one that waits for a decision, and one that waits for a result. */
async function realValues() {
  const start = (settings, until) => openUntil(agents.runAgent({ prompt: 'Go', settings, executorId: 'one' }), until);
  const asking = { permission: PermissionMode.ASK, approver: 'me' };
  const runs = [
    await start(scripted(), 'accepted'),
    await start(calling(asking), 'waiting'),
    await start(calling(), 'dispatch'),
  ];
  const { ref } = await artifacts.putArtifact({ data: Uint8Array.of(1), mediaType: 'image/png' });
  await schedules.putSchedule({ schedule: { name: 'pay', agent: 'help', cron: '0 0 1 1 *', input: 'Go' } });
  const sessionId = runs.map((run) => run.sessionId);
  return {
    ...{ sessionId, runId: runs.map((run) => run.runId), callId: [runs[2].frame.callId], executorId: ['one'] },
    ...{ ref: [ref], mediaType: ['image/png'], name: ['pay'], agent: ['', '', 'help'], 'Schedule.agent': ['help'] },
    ...{ model: ['scripted'], paramsJson: ['{}'], outputSchemaJson: [''], inputSchemaJson: ['{}'], maxSteps: [2] },
    ...{ provider: [undefined], metadata: [{}], pageToken: [''], after: [''], prompt: ['Hello'], approver: ['me'] },
    ...{
      cron: ['0 0 1 1 *'],
      timezone: ['UTC'],
      input: ['Go'],
      tenant: ['acme'],
      outputJson: ['1'],
      inputJson: ['{}'],
    },
    ...{ 'Session.id': [...sessionId, 'fresh'], 'ImportSessionRequest.session': [{ id: 'new', settings: scripted() }] },
  };
}

test.for(methods.filter(({ parent }) => parent !== ModelContextService))(
  'generated requests to $name get an answer or a coded refusal',
  async (method) => {
    const requests = messageOf(method.input, await realValues());
    const property = fc.asyncProperty(requests, async (generated) => {
      // Only a URL that is certainly none is generated, so that the server calls nobody.
      const request = 'url' in method.input.field ? { ...generated, url: `not a url ${generated.url}` } : generated;
      await expectCoded(method, host.token, request);
    });
    await fc.assert(property, fuzzing(50));
  },
);

test.for(ModelContextService.methods)('generated requests to $name under a grant are answered too', async (method) => {
  let grant = '';
  const adapter = await serveRoutes((router) =>
    router.service(ModelService, {
      getInfo: () => ({ info: { name: 'held', adapter: 'test' } }),
      async *send({ context }, { signal }) {
        grant = context.token;
        yield* await once(signal, 'abort').then(() => []);
      },
    }),
  );
  await host.clients.host.registerAdapter({ name: method.name, url: adapter.url, token: 'adapter-token' });
  const run = await openUntil(agents.runAgent({ prompt: 'Go', settings: { model: method.name } }));
  onTestFinished(() => agents.abortRun(run).then(adapter.close));
  await expect.poll(() => grant, { timeout: 30_000 }).not.toBe('');
  const property = fc.asyncProperty(messageOf(method.input), (request) => expectCoded(method, grant, request));
  await fc.assert(property, fuzzing(50));
});

test.for(Object.keys(transports))('bytes that are no message get a coded refusal over %s', async (protocol) => {
  const transport = transports[protocol](host.url);
  const called = methods.filter(({ input, methodKind }) => !('url' in input.field) && methodKind !== 'bidi_streaming');
  const property = fc.asyncProperty(fc.constantFrom(...called), fc.uint8Array(), (method, data) => {
    const request = { ...create(method.input), $unknown: [{ no: 1, wireType: 2, data }] };
    return expectCoded(method, host.token, request, transport);
  });
  await fc.assert(property, fuzzing(200));
});

/** However the reply was broken, the run ends properly, and the session takes another turn. */
async function survives(model, breakNextReply) {
  const settings = { model, tools, maxSteps: 2, maxRetries: 0, maxUnknownRetries: 0 };
  breakNextReply();
  const frames = await collect(
    agents.runAgent({ prompt: 'Go', settings: { ...settings, permission: PermissionMode.READONLY } }),
  );
  const last = frames.at(-1).kind.value.kind;
  expect(last.case === 'error' ? last.value.code : last.case, last.value.message).not.toBe('internal');
  expect(['done', 'error']).toContain(last.case);
  const { sessionId } = frames[0].kind.value;
  await agents.getRun({ runId: `${sessionId}.1`, timeline: true });
  const next = await collect(agents.runAgent({ sessionId, prompt: 'Again' }));
  const { kind } = next.at(-1).kind.value;
  expect(kind.case, kind.value.message).toBe('done');
}

test("an adapter's generated chunks never break a session", async () => {
  const likely = { tool: ['pay'], inputJson: ['{}'], opaque: [undefined], finishReason: [1] };
  const streams = fc.array(messageOf(ModelChunkSchema, likely), { maxLength: 4 });
  const property = fc.asyncProperty(streams, (stream) => survives('generated', () => (chunks = [...stream])));
  await fc.assert(property, fuzzing(200));
});

/** Replaces the `nth` value, counted through all levels. */
function replaceValue(text, nth, value) {
  const [, before, json, after] = /^(.*?data: )(\{.*\})(\s*)$/s.exec(text) ?? [];
  if (!json) return text;
  let count = 0;
  JSON.parse(json, () => void count++);
  let seen = 0;
  return before + JSON.stringify(JSON.parse(json, (_, old) => (seen++ === nth % count ? value : old))) + after;
}

test.for(builtIn.map(([name], i) => [name, `model${i}`]))(
  'damaged streams never break a session on %s',
  async ([, model]) => {
    const value = fc.oneof(awkwardText, fc.jsonValue({ maxDepth: 1 }), fc.constantFrom(null, -1, 0.5, 1e30));
    const damage = fc.record({
      how: fc.constantFrom('drop', 'repeat', 'cut', 'edit', 'edit', 'edit'),
      at: fc.nat(),
      nth: fc.nat(),
      value,
    });
    const damaged =
      (damages) =>
      ({ dialect }) => {
        const content = { thinking: 'Hm', text: 'One two', toolCalls: [{ tool: 'pay', input: { a: 1 } }] };
        const frames = Object.values(framesOf(dialect, content, 0)).flat();
        for (const { how, at, nth, value } of damages) {
          const i = at % frames.length;
          const frame = frames[i];
          frames[i] =
            { drop: '', repeat: frame + frame, cut: frame.slice(0, nth % 80) }[how] ??
            tryTo(() => replaceValue(frame, nth, value), frame);
        }
        return { raw: { status: 200, headers: { 'content-type': 'text/event-stream' }, body: frames.join('') } };
      };
    const property = fc.asyncProperty(fc.array(damage, { minLength: 1, maxLength: 3 }), (damages) =>
      survives(model, () => provider.reply(damaged(damages))),
    );
    await fc.assert(property, fuzzing(50));
  },
);

function tryTo(work, otherwise) {
  try {
    return work();
  } catch {
    return otherwise;
  }
}

test('the server still runs', async () => {
  expect((await new Agent({ ...host.connection, model: 'scripted' }).run('Alive')).text).toBe('Alive');
});
