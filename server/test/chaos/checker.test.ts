import { expect, test } from 'vitest';
import { AttemptOutcome } from '#proto';
import { check } from './checker.js';
import { REMOTE_MODEL } from './jobs.js';

/** One run that kept every promise: a charge, then an answer whose first attempt was lost. */
function soundEvidence() {
  const start = (step: number, attempt: number) => ({ type: 'step_start', step, attempt });
  const delta = (text: string) => ({ type: 'text_delta', delta: text });
  const attempt = (step: number, outcome: AttemptOutcome) => ({ step, kind: { case: 'attempt', value: { outcome } } });
  const firstStep = [
    start(1, 1),
    delta('a1 a2'),
    { type: 'tool_call', id: 'c', tool: 'charge' },
    { type: 'tool_result', id: 'c', output: 'paid' },
    start(2, 1),
  ];
  const done = { type: 'done', stopReason: 'end_turn' };
  const seen = [...firstStep, delta('b1 '), start(2, 2), delta('c1 '), delta('c2'), done];
  const run = {
    job: { id: 'job', finished: true, model: 'local' },
    last: false,
    served: [
      { step: 1, text: 'a1 a2' },
      { step: 2, text: 'b1 b2' },
      { step: 2, text: 'c1 c2' },
    ],
    notes: [
      { type: 'approved', callId: 'c' },
      { type: 'tool', tool: 'charge', callId: 'c', output: 'paid' },
      ...seen.map((event) => ({ type: 'event', follower: 'f', event: { ...event } })),
    ],
    record: {
      events: [...firstStep, start(2, 2), delta('c1 c2'), done],
      timeline: [
        { step: 1, kind: { case: 'decision', value: { callId: 'c' } } },
        attempt(1, AttemptOutcome.SUCCEEDED),
        attempt(2, AttemptOutcome.UNKNOWN),
        attempt(2, AttemptOutcome.SUCCEEDED),
      ],
    },
  };
  const log = [1, 2].map((epoch) => ({ epoch, records: [] }));
  return { run, log, evidence: { cases: [run], logs: new Map([['s', log]]), invalidRequests: [], loggedErrors: [] } };
}

const deltaAt = (run, text: string) => run.notes.findIndex(({ event }) => event?.delta === text);

test('the checker passes a run that kept every promise', () => {
  expect(check(soundEvidence().evidence).violations).toEqual([]);
});

test.for([
  ['stuck run', ({ run }) => Object.assign(run.job, { finished: false })],
  ['no next turn', ({ run }) => Object.assign(run, { last: true, record: undefined })],
  ['side effect started twice', ({ run }) => run.notes.push(run.notes[1])],
  ['repeated request to a remote model', ({ run }) => Object.assign(run.job, { model: REMOTE_MODEL })],
  ['failed run', ({ run }) => Object.assign(run.record.events.at(-1), { type: 'error' })],
  ['lost acknowledged event', ({ run }) => run.record.events.splice(3, 1)],
  ['lost acknowledged event', ({ run }) => run.record.timeline.shift()],
  ['gap or duplicate in a stream', ({ run }) => run.notes.splice(deltaAt(run, 'c2'), 1)],
  ['gap or duplicate in a stream', ({ run }) => run.notes.splice(deltaAt(run, 'b1 ') + 1, 1)],
  [
    'gap or duplicate in a stream',
    ({ run }) => Object.assign(run.notes[deltaAt(run, 'b1 ')].event, { delta: 'b1 b1 ' }),
  ],
  ['gap or duplicate in a stream', ({ run }) => run.notes.push(run.notes.at(-1))],
  ['unrecorded model request', ({ run }) => run.served.push({ step: 1, text: 'd1' })],
  ['wrong tool outcome', ({ run }) => Object.assign(run.notes[1], { output: 'other' })],
  ['commit under a stale epoch', ({ log }) => log.reverse()],
] as const)('the checker finds: %s', ([rule, spoil]) => {
  const sound = soundEvidence();
  spoil(sound);
  expect(check(sound.evidence).violations).toContainEqual(expect.objectContaining({ rule }));
});
