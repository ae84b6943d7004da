/** Judges a chaos run against the promises. It shares no logic with the server or the client. */
import { isDeepStrictEqual } from 'node:util';
import type { AgentEvent } from '#client';
import type { Entry } from '#log';
import { AttemptOutcome } from '#proto';
import { type Case, type Evidence, groupBy } from './evidence.js';
import { REMOTE_MODEL } from './jobs.js';

type Finished = Case & Required<Pick<Case, 'record'>>;
type Rule<Subject> = (subject: Subject) => Iterable<string>;

const ofType = <T extends { type: string }, Type extends T['type']>(items: readonly T[], type: Type) =>
  items.filter((item): item is Extract<T, { type: Type }> => item.type === type);

const itemsOf = ({ record }: Finished, kind: string) =>
  record.timeline.flatMap(({ step, kind: item }) => (item.case === kind ? [{ ...item.value, step }] : []));

const streamsOf = ({ notes }: Case) =>
  [...groupBy(ofType(notes, 'event'), ({ follower }) => follower).values()].map((seen) =>
    seen.map(({ event }) => event),
  );

const committed = (events: AgentEvent[]) => events.filter(({ type }) => type !== 'text_delta');

/** The text after each step_start. A later one for the same step voids it. */
function attemptsIn(events: AgentEvent[]) {
  const attempts: { step: number; text: string; kept: boolean; closed: boolean }[] = [];
  for (const event of events) {
    const open = attempts.at(-1);
    if (event.type === 'text_delta' && open) open.text += event.delta;
    else if (open) open.closed = true;
    if (event.type !== 'step_start') continue;
    if (open?.step === event.step) open.kept = false;
    attempts.push({ step: event.step, text: '', kept: true, closed: false });
  }
  return attempts;
}

const anyRun: Record<string, Rule<Case>> = {
  *'stuck run'({ job, last, record }) {
    if (!last && !(job.finished && record)) yield `${job.runId} never finished`;
  },
  *'no next turn'({ job, last, record }) {
    const end = record?.events.at(-1);
    if (last && (end?.type !== 'done' || end.stopReason !== 'end_turn')) yield `${job.sessionId} took no more turns`;
  },
  *'refused call'({ notes }) {
    for (const { code, message } of ofType(notes, 'refused')) yield `${code}: ${message}`;
  },
  *'side effect started twice'({ notes }) {
    const effects = ofType(notes, 'tool').filter(({ tool }) => tool !== 'look');
    for (const [callId, starts] of groupBy(effects, ({ callId }) => callId)) {
      if (starts.length > 1) yield `${callId} started ${starts.length} times`;
    }
  },
  *'repeated request to a remote model'({ job, served }) {
    const answered = served.filter(({ text }) => text && job.model === REMOTE_MODEL);
    for (const [step, requests] of groupBy(answered, ({ step }) => `${step}`)) {
      if (requests.length > 1) yield `step ${step} was paid for ${requests.length} times`;
    }
  },
};

const finishedRun: Record<string, Rule<Finished>> = {
  *'failed run'({ job, record }) {
    const end = record.events.at(-1);
    const allowed = job.abortAfter ? ['end_turn', 'aborted'] : ['end_turn'];
    if (end?.type !== 'done' || !allowed.includes(end.stopReason)) yield `it ended with ${JSON.stringify(end)}`;
  },
  *'lost acknowledged event'(run) {
    const kept = committed(run.record.events);
    for (const seen of streamsOf(run).flatMap(committed)) {
      if (!kept.some((event) => isDeepStrictEqual(event, seen))) yield `${JSON.stringify(seen)} is gone`;
    }
    const decisions = itemsOf(run, 'decision');
    for (const { callId } of ofType(run.notes, 'approved')) {
      if (!decisions.some((decision) => decision.callId === callId)) yield `the approval of ${callId} is gone`;
    }
  },
  *'gap or duplicate in a stream'(run) {
    const { events } = run.record;
    const whole = attemptsIn(events);
    for (const stream of streamsOf(run)) {
      // A killed caller's stream ends early.
      const seen = committed(stream);
      if (!isDeepStrictEqual(seen, committed(events).slice(0, seen.length))) yield `saw ${JSON.stringify(stream)}`;
      for (const [i, { step, text, kept, closed }] of attemptsIn(stream).entries()) {
        const said = !text || run.served.some((reply) => reply.step === step && reply.text.startsWith(text));
        if (!said || (kept && closed && text !== whole[i]?.text)) yield `saw "${text}" in step ${step}`;
      }
    }
    const aborted = itemsOf(run, 'abort').length > 0;
    for (const { step, text, kept } of aborted ? whole.slice(0, -1) : whole) {
      if (kept && !run.served.some((reply) => reply.step === step && reply.text === text)) yield `kept "${text}"`;
    }
  },
  *'unrecorded model request'(run) {
    const sent = itemsOf(run, 'attempt').filter(({ outcome }) => outcome !== AttemptOutcome.NOT_SENT);
    // A lookup records a request that the provider turned down as one that it never got.
    const counted = run.served.filter(({ text }) => text || run.job.model !== REMOTE_MODEL);
    for (const [step, requests] of groupBy(counted, ({ step }) => `${step}`)) {
      const recorded = sent.filter((attempt) => `${attempt.step}` === step).length;
      if (requests.length > recorded) yield `step ${step} made ${requests.length} requests, and recorded ${recorded}`;
    }
  },
  *'wrong tool outcome'(run) {
    const { events } = run.record;
    const outcomes = [...ofType(events, 'tool_result'), ...ofType(events, 'tool_error')];
    for (const { id, tool } of ofType(events, 'tool_call')) {
      const [outcome, ...more] = outcomes.filter((other) => other.id === id);
      const starts = ofType(run.notes, 'tool').filter(({ callId }) => callId === id);
      const approved = itemsOf(run, 'decision').some(({ callId }) => callId === id);
      const honest =
        outcome?.type === 'tool_result'
          ? starts.some(({ output }) => output === outcome.output)
          : starts.length === 0 || outcome?.error.code === 'outcome_unknown';
      if (!outcome || more.length > 0 || !honest)
        yield `${id} started ${starts.length} times: ${JSON.stringify(outcome)}`;
      if (starts.length > 0 && tool !== 'look' && !approved) yield `${id} started without an approval`;
      if (new Set(starts.map(({ idempotencyKey }) => idempotencyKey)).size > 1) yield `${id} had two idempotency keys`;
    }
  },
};

function* staleCommits(log: Entry[]) {
  let sentUnder = 0;
  for (const [i, { epoch, records }] of log.entries()) {
    if (epoch < log[i - 1]?.epoch) yield `entry ${i + 1} has epoch ${epoch}, after ${log[i - 1].epoch}`;
    for (const { kind } of records) {
      if (kind.case === 'attemptStarted' || kind.case === 'lookupStarted') sentUnder = epoch;
      const replied = kind.case === 'attemptEnded' && kind.value.outcome === AttemptOutcome.SUCCEEDED;
      if (replied && sentUnder !== epoch) yield `entry ${i + 1} keeps a reply from epoch ${sentUnder} in ${epoch}`;
    }
  }
}

export function check({ cases, logs, invalidRequests, loggedErrors }: Evidence) {
  const finished = cases.filter((run): run is Finished => run.record !== undefined);
  const apply = <T extends Case>(rules: Record<string, Rule<T>>, runs: T[]) =>
    Object.entries(rules).flatMap(([rule, find]) =>
      runs.flatMap((run) => [...find(run)].map((detail) => ({ rule, detail: `${run.job.id}: ${detail}` }))),
    );
  const violations = [
    ...apply(anyRun, cases),
    ...apply(finishedRun, finished),
    ...[...logs].flatMap(([id, log]) =>
      [...staleCommits(log)].map((detail) => ({ rule: 'commit under a stale epoch', detail: `${id}: ${detail}` })),
    ),
    ...invalidRequests.map((detail) => ({ rule: 'invalid history', detail })),
    ...loggedErrors.map((detail) => ({ rule: 'error in a server log', detail })),
  ];
  const sum = (count: (run: Finished) => number) => finished.reduce((total, run) => total + count(run), 0);
  const attempts = (wanted) => sum((run) => itemsOf(run, 'attempt').filter(wanted).length);
  const counts = {
    runs: cases.filter(({ last }) => !last).length,
    runsOnRemoteModel: cases.filter(({ last, job }) => !last && job.model === REMOTE_MODEL).length,
    sessionsThatTookAnotherTurn: sum(({ last }) => Number(last)),
    streams: sum((run) => streamsOf(run).length),
    providerRequests: sum(({ served }) => served.length),
    toolStarts: sum(({ notes }) => ofType(notes, 'tool').length),
    hostToolStarts: sum(({ job, notes }) => (job.agent ? ofType(notes, 'tool').length : 0)),
    aborts: sum((run) => itemsOf(run, 'abort').length),
    takeovers: sum((run) => itemsOf(run, 'takeover').length),
    repliesLost: attempts(({ outcome }) => outcome === AttemptOutcome.UNKNOWN),
    repliesFoundByLookup: attempts(({ recovered }) => recovered),
    toolsInDoubt: sum((run) => itemsOf(run, 'tool').filter(({ errorCode }) => errorCode === 'outcome_unknown').length),
  };
  return { violations, counts };
}
