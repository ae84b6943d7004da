import { RunState, Thinking } from '#proto';
import { skip } from '../../runner/case.js';
import { equal, like, ok, present } from '../../runner/expect.js';
import { AWKWARD_TEXT, tokensOf } from '../../wire/content.js';
import type { ServerCase } from '../rig.js';
import { calls, FOREVER_MS, oneCall, silent } from '../script.js';

const LONGEST_HEARTBEAT_MS = 20_000;
/** For the network and a busy machine. */
const SLACK_MS = 3000;

export const eventCases: ServerCase[] = [
  {
    // First, so that its wait overlaps the other cases.
    name: 'frames/heartbeat',
    rule: 'heartbeats',
    async run(t) {
      const stream = t.start(silent);
      const { heartbeatMs } = await stream.accepted();
      ok('heartbeat_ms', heartbeatMs > 0, 'above 0', heartbeatMs);
      if (heartbeatMs > LONGEST_HEARTBEAT_MS) skip(`The heartbeat of ${heartbeatMs} ms is too slow to wait for.`);
      await stream.event('stepStart');
      const beats = (): boolean => stream.items.some(({ kind }) => kind.case === 'heartbeat');
      const heard = await t.trial.within(heartbeatMs + SLACK_MS, beats);
      ok('a quiet stream', heard, `a heartbeat within ${heartbeatMs} ms`, 'silence');
    },
  },
  {
    name: 'frames/accepted-comes-first',
    rule: 'frames',
    async run(t) {
      const run = await t.run();
      present('run_id', run.ids.runId);
      present('session_id', run.ids.sessionId);
      equal('turn', run.ids.turn, 1);
      const { runId, sessionId } = run.ids;
      like("a watcher's first frame", await t.watch(runId).accepted(), { runId, sessionId, turn: 1 });
    },
  },
  {
    name: 'frames/cursors-mark-events',
    rule: 'frames',
    async run(t) {
      const { items, cursors } = await t.run(oneCall());
      const wrong = items.filter(({ cursor, kind }) => (cursor !== '') !== (kind.case === 'event'));
      equal('events without a cursor, and other frames with one', wrong, []);
      equal('distinct cursors', new Set(cursors).size, cursors.length);
    },
  },
  {
    name: 'events/text',
    rule: 'event-order',
    async run(t) {
      const { outline } = await t.run({ script: [{ text: 'One two three.' }] });
      equal('the events', outline, ['step_start 1.1', 'text_delta One two three.', 'step_end 1', 'done END_TURN']);
    },
  },
  {
    name: 'events/tool-step',
    rule: 'event-order',
    async run(t) {
      const script = [{ text: 'Looking.', ...calls('act', 'act') }, { text: 'Found.' }];
      equal('the events', (await t.run({ ...oneCall(), script })).outline, [
        ...['step_start 1.1', 'text_delta Looking.', 'tool_call act', 'tool_call act'],
        ...['tool_result act', 'tool_result act', 'step_end 1'],
        ...['step_start 2.1', 'text_delta Found.', 'step_end 2', 'done END_TURN'],
      ]);
    },
  },
  {
    name: 'events/empty-reply',
    rule: 'event-order',
    async run(t) {
      const { outline } = await t.run({ script: [{ text: '' }] });
      equal('the events', outline, ['step_start 1.1', 'step_end 1', 'done END_TURN']);
    },
  },
  {
    name: 'events/call-ids-are-unique-in-a-session',
    rule: 'event-order',
    async run(t) {
      const twins = { toolCalls: [1, 2].map((n) => ({ tool: 'act', input: { n }, id: 'same' })) };
      const settings = { ...oneCall(), script: [twins, { text: 'Finished.' }] };
      const first = await t.run(settings);
      const second = await t.run(settings, { sessionId: first.ids.sessionId });
      equal('distinct ids', new Set([first, second].flatMap((run) => run.all('toolCall').map(({ id }) => id))).size, 4);
    },
  },
  {
    name: 'events/thinking',
    rule: 'deltas',
    async run(t) {
      const { outline } = await t.run({ thinking: Thinking.HIGH, script: [{ thinking: 'Let me see.', text: 'Yes.' }] });
      equal('the deltas', outline.slice(1, -2), ['thinking Let me see.', 'text_delta Yes.']);
    },
  },
  {
    name: 'events/thinking-off',
    rule: 'deltas',
    async run(t) {
      const { outline } = await t.run({ thinking: Thinking.OFF, script: [{ thinking: 'Let me see.', text: 'Yes.' }] });
      equal('the deltas', outline.slice(1, -2), ['text_delta Yes.']);
    },
  },
  {
    name: 'events/deltas-are-live',
    rule: 'deltas',
    async run(t) {
      const stream = t.start({ script: [{ text: 'First second', deltaDelayMs: FOREVER_MS }] });
      equal('the first delta', (await stream.event('textDelta')).delta.trim(), 'First');
      equal('the state', RunState[(await t.getRun(stream.ids.runId)).state], 'RUNNING');
    },
  },
  {
    name: 'events/text-is-unchanged',
    rule: 'deltas',
    async run(t) {
      const prompt = `${AWKWARD_TEXT} \u0000 \r\n'; --`;
      const run = await t.run({}, { prompt });
      equal('the echo', run.text, prompt);
      equal('the echo, replayed', (await t.watch(run.ids.runId).finished()).text, prompt);
    },
  },
  {
    name: 'events/paused-reply-continues',
    rule: 'stop-end-turn',
    async run(t) {
      const run = await t.run({ script: [{ text: 'Searching.', finish: 'paused' }, { text: 'Found.' }] });
      equal('the last text', (await run.endsWith('done END_TURN')).text, 'Found.');
    },
  },
  {
    name: 'usage/sums-steps',
    rule: 'usage',
    async run(t) {
      const usage = { inputTokens: 100, outputTokens: 20, cacheReadTokens: 7, cacheWriteTokens: 3 };
      const run = await t.run({
        ...oneCall(),
        script: [
          { ...calls('act'), usage },
          { text: 'Finished.', usage },
        ],
      });
      const expected = { input: 200, output: 40, cacheRead: 14, cacheWrite: 6 };
      equal('the usage in done', tokensOf((await run.event('done')).usage), expected);
      equal('the usage in GetRun', tokensOf((await t.getRun(run.ids.runId)).usage), expected);
    },
  },
  {
    name: 'usage/is-per-run',
    rule: 'usage',
    async run(t) {
      const settings = { script: [{ text: 'Hi.', usage: { inputTokens: 4, outputTokens: 1 } }] };
      const second = await t.run(settings, { sessionId: (await t.run(settings)).ids.sessionId });
      like('the usage', tokensOf((await second.event('done')).usage), { input: 4, output: 1 });
    },
  },
];
