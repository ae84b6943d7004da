import { expect, test } from 'vitest';
import { FinishReason, IfBusy, PermissionMode, RejectionReason, WaitReason } from '#proto';
import { replyOf, Simulation } from '../../test/support/loop-simulation.js';
import { parts, rejection } from '../models/kit/chunks.js';
import { toolFailure } from './records.js';
import { callsOf } from './state.js';

const run = (options = {}) => new Simulation().start(options);
const says = (text: string) => replyOf([parts.text(text)]);
const calls = (...tools: string[]) => replyOf(tools.map((tool) => parts.toolCall(tool, '{}')));
const rejects = (reason: RejectionReason) => ({ kind: 'rejected', rejection: rejection(reason, 'No') }) as const;
const broke = toolFailure('tool_failed', 'Out of order');
const phases = ({ state }: Simulation) => callsOf(state.run).map(({ phase }) => phase);

test('a result goes back to the model, and an answer ends the run', () => {
  expect(run().answer(calls('pay')).finishTool().answer(says('Paid.')).transcript()).toEqual([
    'stepStart 1',
    'toolCall pay',
    'toolResult pay',
    'stepEnd 1',
    'stepStart 2',
    'textDelta Paid.',
    'stepEnd 2',
    'done END_TURN',
  ]);
});

test('read-only neighbours run together, and every other call alone and in order', () => {
  const loop = run().answer(calls('read', 'read', 'pay', 'read'));
  expect(phases(loop)).toEqual(['running', 'running', 'new', 'new']);
  expect(phases(loop.finishTool())).toEqual(['finished', 'running', 'new', 'new']);
  expect(phases(loop.finishTool())).toEqual(['finished', 'finished', 'running', 'new']);
});

test('a call waits for an executor', () => {
  const loop = run();
  loop.executorPresent = false;
  expect(loop.answer(calls('pay')).wait.lacks).toBe(WaitReason.EXECUTOR);
  expect(phases(loop.changeExecutor())).toEqual(['running']);
});

test('a new executor repeats an idempotent call, and no other', () => {
  expect(run().answer(calls('put', 'pay')).changeExecutor().finishTool().changeExecutor().transcript()).toEqual([
    'stepStart 1',
    'toolCall put',
    'toolCall pay',
    'toolResult put',
    'toolError pay outcome_unknown',
    'stepEnd 1',
    'stepStart 2',
  ]);
});

test('a denial that says stop ends the run before the next call', () => {
  const loop = run({ settings: { permission: PermissionMode.ASK } }).answer(calls('pay', 'put'));
  expect(loop.decide({ approved: false, stop: true }).transcript().slice(3)).toEqual([
    'permissionRequest pay',
    'toolError pay permission_denied',
    'toolError put not_run',
    'stepEnd 1',
    'done PERMISSION_DENIED',
  ]);
});

test('an abort says which calls may have had their effect', () => {
  expect(run().answer(calls('pay', 'put')).abort().transcript().slice(3)).toEqual([
    'toolError pay outcome_unknown',
    'toolError put not_run',
    'stepEnd 1',
    'done ABORTED',
  ]);
});

test('a takeover in mid-reply starts the step again, twice at most', () => {
  expect(run().takeOver().takeOver().takeOver().transcript()).toEqual([
    'stepStart 1',
    'stepStart 1 again',
    'stepStart 1 again',
    'stepStart 1 again',
    'stepEnd 1',
    'error outcome_unknown',
  ]);
});

test('a rate limit is waited out', () => {
  const loop = run().answer(rejects(RejectionReason.RATE_LIMITED)).answer(says('Too early.'));
  expect(loop.passTime().answer(says('Now.')).transcript().slice(-3)).toEqual([
    'textDelta Now.',
    'stepEnd 1',
    'done END_TURN',
  ]);
});

test('a call in a truncated reply never runs', () => {
  const cut = replyOf([parts.text('First'), parts.toolCall('pay', '{}')], FinishReason.TRUNCATED);
  expect(run().answer(cut).transcript()).toEqual([
    'stepStart 1',
    'textDelta First',
    'stepEnd 1',
    'error output_truncated',
  ]);
});

test('three steps running in which every call fails stop the run', () => {
  const loop = run();
  for (let step = 0; step < 3; step++) loop.answer(calls('pay')).finishTool(broke);
  expect(loop.transcript().slice(-2)).toEqual(['stepEnd 3', 'done TOOL_ERROR']);
});

test('an interruption aborts the running and the queued turn, keeping the text shown', () => {
  const loop = run().start();
  loop.shown = [parts.text('Half')];
  loop.start({ ifBusy: IfBusy.INTERRUPT });
  expect([1, 2, 3].map((turn) => loop.transcript(turn))).toEqual([
    ['stepStart 1', 'textDelta Half', 'stepEnd 1', 'done ABORTED'],
    ['done ABORTED'],
    ['stepStart 1'],
  ]);
});
