import { contains, equal, like, ok, parseJson, present } from '../../runner/expect.js';
import { FRAGILE_JSON, refOf, unique, uniquePng } from '../../wire/content.js';
import { failure, output } from '../caller.js';
import { refused } from '../error-codes.js';
import type { ServerCase } from '../rig.js';
import { calls, oneCall } from '../script.js';

const inputSchemaJson = '{"type":"object","required":["order"],"properties":{"order":{"type":"number"}}}';

const badCalls = {
  'unknown-tool': [{ tool: 'absent', input: {} }, 'unknown_tool'],
  'input-against-the-schema': [{ tool: 'act', input: { order: 'seven' } }, 'invalid_input'],
  'input-that-is-not-json': [{ tool: 'act', inputJson: '{"order":' }, 'invalid_input'],
} as const;

export const toolCases: ServerCase[] = [
  {
    name: 'tools/dispatch',
    rule: 'dispatch',
    async run(t) {
      const script = [{ toolCalls: [{ tool: 'act', inputJson: '{"order":7}' }] }];
      const stream = t.start({ tools: [{ name: 'act', inputSchemaJson }], script });
      const dispatch = await stream.dispatch();
      const call = present('a tool_call before the dispatch', stream.all('toolCall')[0]);
      like('the dispatch', dispatch, { callId: call.id, tool: 'act', inputJson: '{"order":7}' });
      present('idempotency_key', dispatch.idempotencyKey);
      const { timeoutMs } = dispatch;
      ok('timeout_ms', timeoutMs > 60_000 && timeoutMs <= 120_000, 'what is left of 120000', timeoutMs);
    },
  },
  {
    name: 'tools/idempotency-keys-are-unique',
    rule: 'dispatch',
    async run(t) {
      const settings = { ...oneCall(), script: [calls('act', 'act'), { text: 'Finished.' }] };
      const dispatches = [...(await t.run(settings)).dispatches, ...(await t.run(settings)).dispatches];
      equal('dispatches', dispatches.length, 4);
      equal('distinct keys', new Set(dispatches.map(({ idempotencyKey }) => idempotencyKey)).size, 4);
    },
  },
  {
    name: 'tools/output-reaches-the-model',
    rule: 'tool-results',
    async run(t) {
      const marker = unique();
      const run = await t.run({ ...oneCall(), script: [calls('act')] }, {}, { tool: () => output(`"${marker}"`) });
      like('tool_result', await run.event('toolResult'), { tool: 'act', outputJson: `"${marker}"` });
      contains("the model's echo", run.text, marker);
    },
  },
  {
    name: 'tools/failure-reaches-the-model',
    rule: 'tool-results',
    async run(t) {
      const message = unique();
      const run = await t.run({ ...oneCall(), script: [calls('act')] }, {}, { tool: () => failure(message) });
      like('tool_error', (await run.event('toolError')).error, { code: 'tool_failed', message });
      contains("the model's echo", (await run.endsWith('done END_TURN')).text, message);
    },
  },
  {
    name: 'tools/attachments',
    rule: 'tool-results',
    async run(t) {
      const data = uniquePng();
      const attachments = [{ source: { case: 'inline', value: { data, mediaType: 'image/png' } } } as const];
      const run = await t.run(oneCall(), {}, { tool: () => ({ ...output('null'), attachments }) });
      const ref = refOf(data, 'image/png');
      equal('the attachment', (await run.event('toolResult')).attachments[0]?.source.value, ref);
      equal('its bytes', await t.read(ref), Buffer.from(data));
    },
  },
  {
    name: 'tools/json-is-verbatim',
    rule: 'json-text',
    async run(t) {
      const script = [{ toolCalls: [{ tool: 'act', inputJson: FRAGILE_JSON }] }, { text: 'Finished.' }];
      const run = await t.run({ ...oneCall(), script }, {}, { tool: () => output(FRAGILE_JSON) });
      equal('the input of the dispatch', (await run.dispatch()).inputJson, FRAGILE_JSON);
      const replay = await t.watch(run.ids.runId).finished();
      equal('the input of tool_call', (await replay.event('toolCall')).inputJson, FRAGILE_JSON);
      equal('the output of tool_result', (await replay.event('toolResult')).outputJson, FRAGILE_JSON);
    },
  },
  ...Object.entries(badCalls).map(
    ([name, [call, code]]): ServerCase => ({
      name: `tools/${name}`,
      rule: 'bad-calls',
      async run(t) {
        const run = await t.run({ ...oneCall({ inputSchemaJson }), script: [{ toolCalls: [call] }, { text: 'Oh.' }] });
        equal('dispatches', run.dispatches, []);
        like('tool_error', (await run.event('toolError')).error, { code });
        await run.endsWith('done END_TURN');
      },
    }),
  ),
  {
    name: 'tools/one-at-a-time',
    rule: 'tool-order',
    async run(t) {
      const tools = [{ name: 'first' }, { name: 'read', readOnly: true }, { name: 'last' }];
      const stream = t.start({ tools, script: [calls('first', 'read', 'last'), { text: 'Finished.' }] });
      for (const [index, { name }] of tools.entries()) {
        const { callId, tool } = await stream.dispatch(index);
        await t.getRun(stream.ids.runId);
        equal('the dispatch, and how many there have been', [tool, stream.dispatches.length], [name, index + 1]);
        await t.submit(stream, callId);
      }
      await stream.endsWith('done END_TURN');
    },
  },
  {
    name: 'tools/read-only-neighbours-run-together',
    rule: 'tool-order',
    async run(t) {
      const stream = t.start({ ...oneCall({ readOnly: true }), script: [calls('act', 'act'), { text: 'Finished.' }] });
      const backwards = [(await stream.dispatch(1)).callId, (await stream.dispatch(0)).callId];
      for (const callId of backwards) await t.submit(stream, callId);
      await stream.endsWith('done END_TURN');
      equal(
        'the order of results',
        stream.all('toolResult').map(({ id }) => id),
        backwards,
      );
    },
  },
  {
    name: 'tools/timeout',
    rule: 'tool-timeout',
    async run(t) {
      const stream = await t.start(oneCall({ timeoutMs: 200 })).endsWith('done END_TURN');
      const { id, error } = await stream.event('toolError');
      like('tool_error', error, { code: 'outcome_unknown' });
      await refused(t.submit(stream, id), 'call_finished');
    },
  },
  {
    name: 'submit/repeat',
    rule: 'submit-once',
    async run(t) {
      const stream = t.start(oneCall());
      const { callId } = await stream.dispatch();
      await Promise.all([t.submit(stream, callId), t.submit(stream, callId)]);
      await stream.endsWith('done END_TURN');
      await t.submit(stream, callId);
      equal('results', (await t.watch(stream.ids.runId).finished()).all('toolResult').length, 1);
    },
  },
  {
    name: 'submit/another-outcome',
    rule: 'submit-once',
    async run(t) {
      const run = await t.run(oneCall());
      await refused(t.submit(run, (await run.dispatch()).callId, output('"different"')), 'call_finished');
    },
  },
  {
    name: 'submit/before-the-dispatch',
    rule: 'submit-needs-dispatch',
    async run(t) {
      const stream = t.start({ ...oneCall(), script: [calls('act', 'act')] });
      await stream.dispatch();
      await refused(t.submit(stream, (await stream.event('toolCall', 1)).id), 'call_not_dispatched');
    },
  },
  {
    name: 'submit/by-another-executor',
    rule: 'submit-needs-dispatch',
    async run(t) {
      const stream = t.start(oneCall());
      const { callId } = await stream.dispatch();
      await refused(t.submit(stream, callId, { ...output('1'), executorId: unique() }), 'call_not_dispatched');
    },
  },
  {
    name: 'submit/unknown-call',
    rule: 'submit-needs-dispatch',
    async run(t) {
      const stream = t.start(oneCall());
      await stream.dispatch();
      await refused(t.submit(stream, unique()), 'call_not_found');
    },
  },
  {
    name: 'submit/malformed-outcome',
    rule: 'json-text',
    async run(t) {
      const stream = t.start(oneCall());
      const { callId } = await stream.dispatch();
      await refused(t.submit(stream, callId, output('{"open":')), 'invalid_request');
      await refused(t.submit(stream, callId, {}), 'invalid_request');
      await (await t.serve(stream)).endsWith('done END_TURN');
    },
  },
  {
    name: 'limits/large-tool-output-goes-by-ref',
    rule: 'frame-size',
    grpcOnly: true,
    alone: true,
    async run(t) {
      const whole = JSON.stringify(unique() + 'x'.repeat(4_300_000));
      const run = await t.run(oneCall(), {}, { tool: () => output(whole) });
      const { outputJson, fullOutput } = await run.event('toolResult');
      equal('the type of output_json', typeof parseJson('output_json', outputJson), 'string');
      const stored = (await t.read(present('full_output', fullOutput))).toString();
      ok('full_output', stored === whole || stored === JSON.parse(whole), 'the whole output', stored);
    },
  },
];
