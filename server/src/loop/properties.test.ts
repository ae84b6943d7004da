import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FinishReason, IfBusy, PermissionMode, RejectionReason } from '#proto';
import { replyOf, Simulation, succeeded, tools } from '../../test/support/loop-simulation.js';
import { historyProblem } from '../../test/support/provider-history.js';
import { reload, requestsOnReload } from '../../test/support/reload.js';
import { head } from '../models/anthropic/head.js';
import { AnthropicHistory } from '../models/anthropic/history.js';
import { parts, rejection } from '../models/kit/chunks.js';
import { bodyRenderer } from '../models/kit/request-body.js';
import { chat } from '../models/openai/chat.js';
import { responses } from '../models/openai/responses.js';
import { refOf } from '../store/artifacts.js';
import { checkTurns, turnsOf } from './imported.js';
import { messagesIn, toolFailure } from './records.js';
import { attemptOf } from './state.js';

const often = <T>(weight: number, arbitrary: fc.Arbitrary<T>) => ({ weight, arbitrary });
const members = (values: object) => fc.constantFrom(...Object.values(values).filter((value) => value > 0));

const text = fc.constantFrom('Well.', '', ' \n', 'half a pair \ud83d', '{"ok":true}', 'long '.repeat(200));
const toolCall = fc
  .tuple(
    fc.oneof(often(6, fc.constantFrom(...tools.map(({ name }) => name))), fc.constantFrom('missing', '', 'a b\ud83d')),
    fc.oneof(
      often(6, fc.constant('{}')),
      fc.constantFrom('{"cents":"x"}', '{"a":', '[]', ' ', '{"a":"\ud83d"}', '{"a":"\\ud83d"}'),
    ),
    fc.constantFrom('', 'same', 'other', 'call_2_0', 'not portable!'),
  )
  .map((fields) => parts.toolCall(...fields));
const part = fc.oneof(
  often(4, toolCall),
  text.map(parts.text),
  text.map(parts.reasoning),
  fc.constant(parts.hosted('search')),
);
const finish = fc.oneof(often(4, fc.constant(FinishReason.COMPLETE)), members(FinishReason));
const outcome = fc.oneof(
  often(
    6,
    fc.tuple(fc.array(part, { maxLength: 4 }), finish).map((reply) => replyOf(...reply)),
  ),
  fc.tuple(members(RejectionReason), fc.boolean()).map(([reason, contentRefused]) => ({
    kind: 'rejected',
    rejection: rejection(reason, 'No', { contentRefused }),
  })),
  fc.constantFrom(
    { kind: 'rejected', rejection: rejection(RejectionReason.PROMPT_TOO_LONG, 'No') },
    { kind: 'lost', detail: 'Cut' },
    { kind: 'not_sent', code: 'artifact_not_found', detail: 'Gone' },
    { kind: 'not_sent', code: 'adapter_unavailable', detail: 'Down', retry: true },
  ),
);
const request = fc.record({
  text: fc.constantFrom('Hi', 'long '.repeat(200)),
  ifBusy: fc.constantFrom(IfBusy.QUEUE, IfBusy.QUEUE, IfBusy.INTERRUPT),
  agent: fc.constantFrom('', '', 'host'),
  model: fc.record({ maxInputTokens: fc.constantFrom(0, 600), lookup: fc.constantFrom(0, 1), remote: fc.boolean() }),
  settings: fc.record({
    permission: members(PermissionMode),
    maxSteps: fc.constantFrom(2, 50, 50),
    maxRetries: fc.constantFrom(0, 2),
    tokenBudget: fc.constantFrom(0n, 0n, 40n),
    outputSchemaJson: fc.constantFrom('', '', '{"type":"object"}'),
  }),
});
const excerpt = { ...succeeded, fullOutput: refOf(Buffer.from('[1]'), 'application/json') };
const toolOutcome = fc.constantFrom(succeeded, succeeded, excerpt, toolFailure('tool_failed', 'Out of order \ud83d'));
const move = (name: string, ...args: fc.Arbitrary<unknown>[]) => fc.tuple(fc.constant(name), ...args);
const moves = fc.array(
  fc.oneof(
    often(2, move('start', request)),
    often(8, move('answer', outcome)),
    often(4, move('finishTool', toolOutcome, fc.nat(3))),
    often(3, move('decide', fc.record({ approved: fc.constantFrom(true, true, false), stop: fc.boolean() }))),
    often(2, move('passTime')),
    move('abort', fc.constantFrom(undefined, 0, 1)),
    move('changeExecutor'),
    move('takeOver'),
    move('stream', text),
    move('loseExecutor'),
  ),
  { minLength: 20, maxLength: 60 },
);

/** Plays the moves. Then a model and a caller that behave must be able to finish every run, and one more. */
function play([first, rest]): Simulation {
  const loop = new Simulation().start(first);
  for (const [name, ...args] of rest) {
    if (name === 'stream')
      loop.shown = args[0].trim() ? [parts.reasoning('Hm'), parts.text(args[0].toWellFormed())] : [];
    else if (name === 'loseExecutor') loop.executorPresent = false;
    else loop[name](...args);
  }
  loop.executorPresent = true;
  loop.start();
  for (let round = 0; loop.state.run; round++) {
    expect(round, 'rounds to finish').toBeLessThan(200);
    if (attemptOf(loop.state)?.open) loop.answer(replyOf([parts.text('{}')]));
    else loop.decide({ approved: true }).finishTool().passTime();
  }
  return loop;
}

const samples = fc.sample(fc.tuple(request, moves), {
  seed: Number(process.env.FUZZ_SEED ?? 2),
  numRuns: Number(process.env.FUZZ_RUNS ?? 150),
});
const loops = samples.map(play);
const turnsIn = ({ state }: Simulation) => Array.from({ length: state.turns }, (_, i) => i + 1);

test('the moves reach every kind of record that they can', () => {
  const kinds = new Set(loops.flatMap(({ records }) => records.map(({ kind }) => kind.case)));
  const rare = [
    'lookupEnded',
    'takenOver',
    'checkpoint',
    'compactionAbandoned',
    'repairRequested',
    'parked',
    undefined,
  ];
  expect([...kinds]).toEqual(expect.arrayContaining([...rare, 'permissionDecided', 'executorAttached', 'runQueued']));
});

test('every run follows the event grammar, and answers each call once', () => {
  const step = '(stepStart (textDelta |thinking )*)+(toolCall )*(permissionRequest |toolResult |toolError )*stepEnd ';
  for (const loop of loops) {
    const ids = [];
    for (const turn of turnsIn(loop)) {
      const events = loop.events(turn);
      const valuesOf = (...kinds) => events.filter((event) => kinds.includes(event.case)).map(({ value }) => value);
      expect(events.map((event) => event.case).join(' ')).toMatch(new RegExp(`^(${step})*(done|error)$`));
      const called = valuesOf('toolCall').map(({ id }) => id);
      expect(
        valuesOf('toolResult', 'toolError')
          .map(({ id }) => id)
          .sort(),
      ).toEqual(called.toSorted());
      const steps = valuesOf('stepEnd').map(({ step }) => step);
      expect(steps).toEqual(steps.map((_, i) => i + 1));
      for (const number of steps) {
        const attempts = valuesOf('stepStart')
          .filter(({ step }) => step === number)
          .map(({ attempt }) => attempt);
        expect(attempts).toEqual(attempts.map((_, i) => i + 1));
      }
      ids.push(...called);
    }
    expect(new Set(ids).size).toBe(ids.length);
    expect(loop.transcript().at(-1)).toBe('done END_TURN');
  }
});

test('a call is dispatched again only if it is repeatable, and never once it is refused, stopped or finished', () => {
  const toolOf = (id, loop) => loop.events(id.turn).find(({ value }) => value.id === id.callId).value.tool;
  let repeats = 0;
  for (const loop of loops) {
    const [dispatched, barred, aborted] = [new Set(), new Set(), new Set()];
    for (const { kind, turn, message } of loop.records) {
      const { callId, id, approved } = kind.value ?? {};
      if (kind.case === 'permissionRequested') barred.add(id);
      if (kind.case === 'permissionDecided' && approved) barred.delete(callId);
      if (kind.case === 'toolFinished') barred.add(message.parts[0].kind.value.callId);
      if (kind.case === 'abortRequested') aborted.add(turn);
      if (kind.case !== 'toolDispatched') continue;
      expect([barred.has(callId), aborted.has(turn)]).toEqual([false, false]);
      if (dispatched.has(callId) && ++repeats) expect(['read', 'put']).toContain(toolOf({ turn, callId }, loop));
      dispatched.add(callId);
    }
  }
  expect(repeats).toBeGreaterThan(0);
});

test('every request is the same live and reloaded, and is one that each provider accepts', async () => {
  const formats = {
    anthropic: { head: (prompt) => head('claude-sonnet-4-6', {}, prompt), history: () => new AnthropicHistory() },
    responses: { head: (prompt) => responses.head('gpt-6-sol', {}, prompt), history: () => responses.history([]) },
    chat: { head: (prompt) => chat.head('local', {}, prompt), history: () => chat.history([]) },
  };
  for (const loop of loops) {
    expect(reload(loop.entries)).toEqual(loop.state);
    for (const { live, reloaded, prompt } of requestsOnReload(loop.entries)) {
      expect(reloaded).toBe(live);
      for (const [dialect, format] of Object.entries(formats)) {
        const body = String(await bodyRenderer(format)(prompt, undefined));
        expect(historyProblem(dialect, JSON.parse(body)), body).toBeUndefined();
      }
    }
  }
}, 280_000);

test('every history that the loop makes can be imported', () => {
  for (const { entries } of loops) {
    expect(() => checkTurns(undefined, turnsOf(entries.flatMap(messagesIn)))).not.toThrow();
  }
});
