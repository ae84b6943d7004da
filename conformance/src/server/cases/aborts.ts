import { IfBusy, RunState, WaitReason } from '#proto';
import { contains, equal, like } from '../../runner/expect.js';
import { textOf, tokensOf, unique } from '../../wire/content.js';
import { refused } from '../error-codes.js';
import type { ServerCase } from '../rig.js';
import { calls, FOREVER_MS, oneCall, silent } from '../script.js';
import { asking } from './permissions.js';
import { summaryOf } from './retries.js';

export const abortCases: ServerCase[] = [
  {
    name: 'abort/while-the-model-writes',
    rule: 'abort',
    async run(t) {
      const stream = t.start({ script: [{ text: 'Shown hidden', deltaDelayMs: FOREVER_MS }] });
      const { delta } = await stream.event('textDelta');
      await t.abort(stream);
      equal('the text', (await stream.endsWith('done ABORTED')).text, delta);
      equal('the text, replayed', (await t.watch(stream.ids.runId).finished()).text, delta);
      equal('the history', textOf((await t.messages(stream.ids.sessionId)).at(-1)?.parts ?? []), delta);
      equal('the attempts', (await t.attempts(stream)).map(summaryOf), ['ABORTED']);
    },
  },
  {
    name: 'abort/closes-open-calls',
    rule: 'abort',
    async run(t) {
      const usage = { inputTokens: 8, outputTokens: 2 };
      const stream = t.start({ ...oneCall(), script: [{ ...calls('act', 'act'), usage }] });
      const { callId } = await stream.dispatch();
      await t.abort(stream);
      await refused(t.submit(stream, callId), 'call_finished');
      await stream.endsWith('done ABORTED');
      equal(
        'the errors',
        stream.all('toolError').map(({ error }) => error?.code),
        ['outcome_unknown', 'not_run'],
      );
      equal('dispatches', stream.dispatches.length, 1);
      like('the usage', tokensOf((await stream.event('done')).usage), { input: 8, output: 2 });
    },
  },
  {
    name: 'abort/closes-an-approval',
    rule: 'abort',
    async run(t) {
      const stream = t.start(asking);
      const { id } = await stream.asked();
      await t.abort(stream);
      await refused(t.decide(stream, id), 'call_not_pending');
      equal('dispatches', (await stream.endsWith('done ABORTED')).dispatches, []);
    },
  },
  {
    name: 'abort/needs-no-stream-or-executor',
    rule: 'abort',
    async run(t) {
      const stream = t.start(oneCall(), { executorId: '' });
      await stream.waiting(WaitReason.EXECUTOR);
      await stream.drop();
      await t.abort(stream);
      await t.trial.until('the state DONE', async () => (await t.getRun(stream.ids.runId)).state === RunState.DONE);
      await t.watch(stream.ids.runId).endsWith('done ABORTED');
    },
  },
  {
    name: 'abort/finished-run',
    rule: 'abort',
    async run(t) {
      const run = await t.run();
      const before = await t.getRun(run.ids.runId);
      await t.abort(run);
      equal('the run', await t.getRun(run.ids.runId), before);
      await t.watch(run.ids.runId).endsWith('done END_TURN');
    },
  },
  {
    name: 'next-turn/after-an-abort',
    rule: 'next-turn',
    async run(t) {
      const prompt = unique();
      const stream = t.start(oneCall(), { prompt });
      await stream.dispatch();
      await Promise.all([t.abort(stream), t.abort(stream)]);
      await stream.endsWith('done ABORTED');
      contains('the next request', await t.modelSees(stream.ids.sessionId), prompt);
    },
  },
  {
    name: 'busy/reject',
    rule: 'if-busy',
    async run(t) {
      const { runId, sessionId } = await t.start(silent).accepted();
      for (const ifBusy of [IfBusy.UNSPECIFIED, IfBusy.REJECT]) {
        like('the detail', await refused(t.start({}, { sessionId, ifBusy }).accepted(), 'session_busy'), { runId });
      }
      like('the session', await t.getSession(sessionId), { turns: 1, activeRunId: runId });
    },
  },
  {
    name: 'busy/queue',
    rule: 'if-busy',
    async run(t) {
      const ahead = t.start(oneCall());
      const { sessionId } = await ahead.accepted();
      const queued = t.start({ script: [{ echo: 'history' }] }, { sessionId, ifBusy: IfBusy.QUEUE });
      equal('the state', RunState[(await t.getRun((await queued.accepted()).runId)).state], 'QUEUED');
      equal('the text of the run ahead', (await t.serve(ahead)).text, 'Finished.');
      contains("the queued run's request", (await queued.endsWith('done END_TURN')).text, 'Finished.');
    },
  },
  {
    name: 'busy/abort-a-queued-run',
    rule: 'if-busy',
    async run(t) {
      const ahead = t.start(oneCall());
      const queued = t.start({}, { sessionId: (await ahead.accepted()).sessionId, ifBusy: IfBusy.QUEUE });
      await t.abort(queued);
      equal('the events', (await queued.finished()).outline, ['done ABORTED']);
      await (await t.serve(ahead)).endsWith('done END_TURN');
    },
  },
  {
    name: 'busy/interrupt',
    rule: 'if-busy',
    async run(t) {
      const current = t.start(silent);
      const { sessionId } = await current.accepted();
      const queued = t.start({}, { sessionId, ifBusy: IfBusy.QUEUE });
      await queued.accepted();
      const urgent = await t.run({ script: [{ text: 'Now.' }] }, { sessionId, ifBusy: IfBusy.INTERRUPT });
      equal('the text', (await urgent.endsWith('done END_TURN')).text, 'Now.');
      await current.endsWith('done ABORTED');
      await queued.endsWith('done ABORTED');
    },
  },
];
