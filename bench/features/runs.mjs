// Features of one run, on the scripted model.
import assert from 'node:assert/strict';
import { randomBytes, randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { Agent, tool } from '../../dist/client-ts/src/node.js';
import { IfBusy, PermissionMode, StopReason } from '../../dist/client-ts/src/proto.js';
import { prose } from './prose.mjs';

const times = (length, make) => Array.from({ length }, (_, i) => make(i));
const call = (i) => ({ tool: 'look_0', input: { query: prose(60), page: i } });
export const stepsOf = (count) => ({ script: times(count, (i) => ({ text: prose(200), toolCalls: [call(i)] })) });

const specOf = (i) => ({
  name: `look_${i}`,
  description: prose(200),
  readOnly: true,
  schema: { type: 'object', properties: { query: { type: 'string' }, page: { type: 'integer', minimum: -i } } },
});

const planOf = (plan) => ({
  prompt: prose(200),
  script: [],
  result: prose(500),
  specs: [specOf(0)],
  ...plan,
});

/** Answers every dispatch and request, and returns the run's id. */
export async function runOnWire({ agents }, plan) {
  const { prompt, script, result, specs, asks, output, data, request } = planOf(plan);
  const settings = {
    model: 'scripted',
    maxSteps: 10_000,
    paramsJson: JSON.stringify({ script }),
    outputSchemaJson: JSON.stringify(output),
    tools: { tools: specs.map(({ schema, ...spec }) => ({ ...spec, inputSchemaJson: JSON.stringify(schema) })) },
    ...(asks && { permission: PermissionMode.ASK_ALL, approver: 'bench' }),
  };
  const source = { case: 'inline', value: { data, mediaType: 'application/pdf' } };
  const parts = data ? [{ kind: { case: 'attachment', value: { source } } }] : [];
  const executorId = randomUUID();
  const answers = [];
  let runId;
  let last;
  for await (const { kind } of agents.runAgent({ prompt, parts, settings, executorId, ...request })) {
    const { callId = kind.value.permissionRequest?.id } = kind.value;
    if (kind.case === 'accepted') runId = kind.value.runId;
    if (kind.case === 'event') last = kind.value.kind.value;
    if (kind.case === 'waiting' && callId) answers.push(agents.decidePermission({ runId, callId, approved: true }));
    if (kind.case !== 'dispatch') continue;
    const outcome = { case: 'outputJson', value: JSON.stringify(result) };
    answers.push(agents.submitToolResult({ runId, callId, executorId, outcome }));
  }
  await Promise.all(answers);
  assert.equal(last.stopReason, StopReason.END_TURN);
  return runId;
}

async function runOnClient({ server }, plan, options) {
  const { prompt, script, result, specs, asks, output, data } = planOf(plan);
  const agent = new Agent({
    ...server,
    model: 'scripted',
    maxSteps: 10_000,
    params: { script },
    output,
    tools: specs.map((spec) => tool({ ...spec, handler: () => result })),
    permission: asks ? () => ({ approved: true }) : 'auto',
  });
  const { stopReason } = await agent.run(data ? [prompt, { data, mediaType: 'application/pdf' }] : prompt, options);
  assert.equal(stopReason, 'end_turn');
}

const run = (name, size, setUp, more) => ({ name, size, setUp, wire: runOnWire, client: runOnClient, ...more });

export const runs = [
  run('A prompt and its echo, in kB', 100, (kB) => ({ prompt: prose(kB * 1000) }), {
    cli: ({ cli }, { prompt }) => cli(['run', '--model', 'scripted'], prompt),
  }),
  run('Steps with a tool call', 50, stepsOf),
  run('Steps with an approval', 50, (count) => ({ ...stepsOf(count), asks: true })),
  run('Calls in one step', 50, (count) => ({ script: [{ toolCalls: times(count, call) }] })),
  run('Tools, with new schemas', 50, (count) => count, {
    prepare: (count) => ({
      specs: times(count, specOf).map((spec) => ({ ...spec, schema: { ...spec.schema, title: randomUUID() } })),
    }),
  }),
  run('A tool result, in kB', 300, (kB) => ({ ...stepsOf(1), result: prose(kB * 1000) })),
  run('Structured output, in items', 1000, (count) => ({
    script: [{ text: JSON.stringify(times(count, (page) => ({ query: prose(60), page }))) }],
    output: { type: 'array', items: specOf(0).schema },
  })),
  run('An attachment, in MB', 3, (mB) => mB, {
    prepare(mB, { newFile }) {
      const [data, file] = [randomBytes(mB * 1e6), newFile('pdf')];
      writeFileSync(file, data);
      return { data, file };
    },
    cli: ({ cli }, { file }) => cli(['run', '--model', 'scripted', '--attach', file, 'Read this']),
  }),
  run('Turns queued at once', 10, (count) => count, {
    async prepare(count, { sessions }) {
      const { session } = await sessions.createSession({ settings: { model: 'scripted' } });
      return { count, sessionId: session.id };
    },
    wire: (way, { count, sessionId }) =>
      Promise.all(times(count, () => runOnWire(way, { request: { sessionId, ifBusy: IfBusy.QUEUE } }))),
    client: (way, { count, sessionId }) =>
      Promise.all(times(count, () => runOnClient(way, {}, { sessionId, ifBusy: 'queue' }))),
  }),
];
