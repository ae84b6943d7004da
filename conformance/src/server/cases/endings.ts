import { RunState } from '#proto';
import { contains, equal, like, present } from '../../runner/expect.js';
import { tokensOf } from '../../wire/content.js';
import { failure, output } from '../caller.js';
import type { ServerCase } from '../rig.js';
import { calls, oneCall, type Settings } from '../script.js';

const looping: Settings = { ...oneCall(), script: [...Array(5).fill(calls('act')), { text: 'Finished.' }] };
const failing = { tool: () => failure('It broke.') };
const outputSchemaJson = '{"type":"object","required":["total"],"properties":{"total":{"type":"number"}}}';

/** Ways for a turn to end badly. */
const mishaps: Record<string, Settings> = {
  'max-steps': { ...looping, maxSteps: 1 },
  truncation: { ...oneCall(), script: [{ ...calls('act'), finish: 'truncated' }] },
  'provider-error': { script: [{ fail: { code: 'provider_error' } }] },
  'lost-reply': { maxUnknownRetries: 0, script: [{ text: 'Half', fail: { code: 'cut' } }] },
  denial: oneCall({ dangerous: true }),
};

export const endingCases: ServerCase[] = [
  {
    name: 'stop/end-turn',
    rule: 'stop-end-turn',
    async run(t) {
      const run = await (await t.run(oneCall())).endsWith('done END_TURN');
      equal('steps', run.all('stepEnd').length, 2);
    },
  },
  {
    name: 'stop/max-steps',
    rule: 'stop-max-steps',
    async run(t) {
      const run = await (await t.run({ ...looping, maxSteps: 2 })).endsWith('done MAX_STEPS');
      equal('steps', run.all('stepEnd').length, 2);
      equal("results, the last step's included", run.all('toolResult').length, 2);
    },
  },
  {
    name: 'stop/converging-on-the-last-step',
    rule: 'stop-max-steps',
    async run(t) {
      await (await t.run({ ...oneCall(), maxSteps: 2 })).endsWith('done END_TURN');
    },
  },
  {
    name: 'stop/stop-on-error',
    rule: 'stop-tool-error',
    async run(t) {
      const settings = { ...oneCall({ stopOnError: true }), script: [calls('act', 'act')] };
      equal('the end of the run', (await t.run(settings, {}, failing)).outline.slice(-4), [
        'tool_error act tool_failed',
        'tool_error act not_run',
        'step_end 1',
        'done TOOL_ERROR',
      ]);
    },
  },
  {
    name: 'stop/three-failed-steps',
    rule: 'stop-tool-error',
    async run(t) {
      const run = await (await t.run(looping, {}, failing)).endsWith('done TOOL_ERROR');
      equal('steps', run.all('stepEnd').length, 3);
    },
  },
  {
    name: 'stop/a-success-resets-failed-steps',
    rule: 'stop-tool-error',
    async run(t) {
      let count = 0;
      const tool = () => (++count === 3 ? output('1') : failure('It broke.'));
      await (await t.run(looping, {}, { tool })).endsWith('done END_TURN');
    },
  },
  {
    name: 'stop/max-failed-steps-zero',
    rule: 'stop-tool-error',
    async run(t) {
      await (await t.run({ ...looping, maxFailedSteps: 0 }, {}, failing)).endsWith('done END_TURN');
    },
  },
  {
    name: 'stop/denials-are-not-failures',
    rule: 'stop-permission-denied',
    async run(t) {
      const tools = [{ name: 'act', dangerous: true, stopOnError: true }];
      const run = await (await t.run({ ...looping, tools })).endsWith('done PERMISSION_DENIED');
      equal('steps', run.all('stepEnd').length, 6);
    },
  },
  {
    name: 'stop/an-earlier-denial-is-forgotten',
    rule: 'stop-permission-denied',
    async run(t) {
      const tools = [{ name: 'risky', dangerous: true }, { name: 'safe' }];
      await (await t.run({ tools, script: [calls('risky'), calls('safe'), { text: 'Done.' }] })).endsWith(
        'done END_TURN',
      );
    },
  },
  ...(
    [
      ['truncated', 'output_truncated'],
      ['refused', 'refusal'],
    ] as const
  ).map(
    ([finish, code]): ServerCase => ({
      name: `run-error/${finish}`,
      rule: 'run-errors',
      async run(t) {
        const usage = { inputTokens: 6, outputTokens: 4 };
        const run = await t.run({ ...oneCall(), script: [{ text: 'So far', ...calls('act'), finish, usage }] });
        const error = await (await run.endsWith(`error ${code}`)).event('error');
        equal('dispatches', run.dispatches, []);
        equal('partial_text', error.partialText, 'So far');
        like('the usage', tokensOf(error.usage), { input: 6, output: 4 });
        present('the message', error.message);
        const { state, outcome } = await t.getRun(run.ids.runId);
        equal('GetRun', [RunState[state], outcome.value], ['FAILED', error]);
      },
    }),
  ),
  {
    name: 'run-error/budget',
    rule: 'token-budget',
    async run(t) {
      const script = [{ ...calls('act'), usage: { inputTokens: 60, outputTokens: 50 } }, { text: 'Too dear.' }];
      const run = await (await t.run({ ...oneCall(), script, tokenBudget: 100n })).endsWith('error budget_exceeded');
      equal('model requests', (await t.attempts(run)).length, 1);
    },
  },
  {
    name: 'output/valid',
    rule: 'structured-output',
    async run(t) {
      const run = await t.run({ outputSchemaJson, script: [{ text: '{"total": 3}' }] });
      equal('the text', (await run.endsWith('done END_TURN')).text, '{"total": 3}');
    },
  },
  {
    name: 'output/invalid',
    rule: 'structured-output',
    async run(t) {
      const run = await t.run({ outputSchemaJson, script: Array(3).fill({ text: '{"total": "three"}' }) });
      contains(
        'partial_text',
        (await (await run.endsWith('error invalid_output')).event('error')).partialText,
        'three',
      );
      equal('model requests', (await t.attempts(run)).length, 2);
    },
  },
  ...Object.entries(mishaps).map(
    ([name, settings]): ServerCase => ({
      name: `next-turn/after-${name}`,
      rule: 'next-turn',
      async run(t) {
        const { sessionId } = (await t.run(settings)).ids;
        const next = await t.run({ script: [{ text: 'Still here.' }] }, { sessionId });
        equal('the text', (await next.endsWith('done END_TURN')).text, 'Still here.');
      },
    }),
  ),
];
