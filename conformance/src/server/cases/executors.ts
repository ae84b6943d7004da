import { RunState, WaitReason } from '#proto';
import { equal, like } from '../../runner/expect.js';
import { unique } from '../../wire/content.js';
import { type Caller, output } from '../caller.js';
import { refused } from '../error-codes.js';
import type { ServerCase } from '../rig.js';
import { calls, oneCall } from '../script.js';

/** Starts a run as its executor, and drops the stream once the first call is dispatched. */
async function dropAtDispatch(t: Caller, settings = oneCall()) {
  const stream = t.start(settings);
  const { callId, idempotencyKey } = await stream.dispatch();
  await stream.drop();
  return { stream, runId: stream.ids.runId, callId, idempotencyKey };
}

/** A new executor must see the call in flight fail, and must not be given it. */
async function takeOverInDoubt(t: Caller, runId: string): Promise<void> {
  const second = t.watch(runId, { executorId: unique() });
  await second.next('a tool_error', () => second.all('toolError')[0] ?? second.dispatches[0]);
  equal("the new executor's dispatches", second.dispatches, []);
  like('tool_error', (await second.event('toolError')).error, { code: 'outcome_unknown' });
}

export const executorCases: ServerCase[] = [
  {
    name: 'executor/run-waits-for-one',
    rule: 'executors',
    async run(t) {
      const watcher = t.start(oneCall(), { executorId: '' });
      await watcher.waiting(WaitReason.EXECUTOR);
      const { state, waiting } = await t.getRun(watcher.ids.runId);
      equal('GetRun', [RunState[state], WaitReason[waiting?.reason ?? 0]], ['WAITING', 'EXECUTOR']);
      await t.serve(t.watch(watcher.ids.runId, { executorId: t.executorId }));
      await watcher.endsWith('done END_TURN');
    },
  },
  {
    name: 'executor/watchers-get-no-dispatch',
    rule: 'executors',
    async run(t) {
      const stream = t.start(oneCall());
      await stream.dispatch();
      const watcher = t.watch(stream.ids.runId);
      await watcher.event('toolCall');
      await t.serve(stream);
      equal("the watcher's dispatches", (await watcher.finished()).dispatches, []);
    },
  },
  {
    name: 'executor/finished-calls-are-not-dispatched-again',
    rule: 'executors',
    async run(t) {
      const { runId } = (await t.run(oneCall())).ids;
      equal('dispatches', (await t.watch(runId, { executorId: t.executorId }).finished()).dispatches, []);
    },
  },
  {
    name: 'executor/reconnect-repeats-the-dispatch',
    rule: 'executor-reconnect',
    async run(t) {
      const { stream, runId, callId, idempotencyKey } = await dropAtDispatch(t);
      const again = t.watch(runId, { executorId: t.executorId, reconnecting: true, after: stream.cursors.at(-1) });
      like('the dispatch', await again.dispatch(), { callId, idempotencyKey });
      await t.submit(again, callId);
      like('tool_result', await again.event('toolResult'), { id: callId });
    },
  },
  {
    name: 'executor/result-needs-no-stream',
    rule: 'executor-reconnect',
    async run(t) {
      const { stream, runId, callId } = await dropAtDispatch(t);
      await t.submit(stream, callId);
      const watcher = await t.watch(runId).endsWith('done END_TURN');
      equal('results', watcher.all('toolResult').length, 1);
    },
  },
  {
    name: 'executor/takeover-never-repeats-an-effect',
    rule: 'executor-takeover',
    async run(t) {
      const first = t.start(oneCall());
      const { callId } = await first.dispatch();
      await takeOverInDoubt(t, first.ids.runId);
      await refused(t.submit(first, callId), 'call_finished');
    },
  },
  ...Object.entries({ 'read-only': { readOnly: true }, idempotent: { idempotent: true } }).map(
    ([name, traits]): ServerCase => ({
      name: `executor/takeover-repeats-${name}-calls`,
      rule: 'executor-takeover',
      async run(t) {
        const first = t.start(oneCall(traits));
        const { callId, idempotencyKey } = await first.dispatch();
        const executorId = unique();
        const second = t.watch(first.ids.runId, { executorId });
        like('the dispatch', await second.dispatch(), { callId, idempotencyKey });
        await refused(t.submit(first, callId), 'call_not_dispatched');
        await t.submit(second, callId, { ...output('"second"'), executorId });
        like('tool_result', await second.event('toolResult'), { outputJson: '"second"' });
      },
    }),
  ),
  {
    name: 'executor/reconnect-takes-nothing-back',
    rule: 'executor-takeover',
    async run(t) {
      const { runId } = await dropAtDispatch(t, { ...oneCall(), script: [calls('act', 'act'), { text: 'Finished.' }] });
      const executorId = unique();
      const second = t.watch(runId, { executorId });
      const { callId } = await second.dispatch();
      const returned = t.watch(runId, { executorId: t.executorId, reconnecting: true });
      await returned.event('toolError');
      await t.submit(second, callId, { ...output('1'), executorId });
      equal("the old executor's dispatches", (await returned.finished()).dispatches, []);
    },
  },
  {
    name: 'executor/release-hands-on-an-unstarted-call',
    rule: 'executor-takeover',
    async run(t) {
      const { runId, callId } = await dropAtDispatch(t);
      await t.agents.releaseRun({ runId, executorId: t.executorId });
      like('the dispatch', await t.watch(runId, { executorId: unique() }).dispatch(), { callId });
    },
  },
  {
    name: 'executor/release-leaves-a-started-call-in-doubt',
    rule: 'executor-takeover',
    async run(t) {
      const { runId, callId } = await dropAtDispatch(t);
      // Only the executor can say that a call never started.
      await t.agents.releaseRun({ runId, executorId: unique() });
      await t.agents.releaseRun({ runId, executorId: t.executorId, startedCallIds: [callId] });
      await takeOverInDoubt(t, runId);
    },
  },
];
