import type { AttemptEnded } from '#log';
import { AttemptOutcome, type Message } from '#proto';
import { textOf } from './messages.js';
import { DEFAULT_TOOL_TIMEOUT_MS } from './policy.js';
import { type LogRecord, toolResultOf } from './records.js';
import { type AttemptState, type CallState, callsOf, present, type RunState, type StepState } from './state.js';
import { addUsage, subtractUsage } from './usage.js';

const newStep: StepState = {
  starts: 1,
  fresh: true,
  requests: 0,
  retries: 0,
  unknowns: 0,
  overflows: 0,
  summaryOverflows: 0,
  mustCompact: false,
  attempt: undefined,
  reply: undefined,
};

/** Applies a record that belongs to the run in progress. */
export function foldRun(before: RunState, record: LogRecord, atMs: number): RunState {
  const { kind } = record;
  const run = before.parked === undefined ? before : { ...before, parked: undefined };
  switch (kind.case) {
    case 'stepStarted':
      if (run.step) return withStep(run, { starts: kind.value.attempt, fresh: true });
      return { ...run, steps: kind.value.step, step: newStep };
    case 'attemptStarted': {
      const { fresh, requests } = present(run.step, 'step');
      const open = { kind: 'send', grantSha256: kind.value.grantSha256, fenced: false, orphaned: false } as const;
      const attempt = { started: kind.value, startedAtMs: atMs, lookedUp: false, open };
      return withStep(run, { attempt, requests: requests + 1, fresh: fresh && kind.value.summarizes !== undefined });
    }
    case 'attemptFenced':
      return withOpenCall(run, { fenced: true });
    case 'lookupStarted': {
      const open = { kind: 'lookup', grantSha256: kind.value.grantSha256, fenced: false, orphaned: false } as const;
      return withAttempt(run, { open });
    }
    case 'attemptEnded':
      return endAttempt(run, kind.value, record.message);
    case 'lookupEnded':
      return endLookup(run, kind.value, record.message);
    case 'permissionRequested':
      return withCall(run, kind.value.id, () => ({ phase: 'asked' }));
    case 'permissionDecided':
      return withCall(run, kind.value.callId, () => ({ phase: 'decided', decision: kind.value }));
    case 'toolDispatched':
      return withCall(run, kind.value.callId, ({ spec }) => {
        const deadlineMs = atMs + (spec?.timeoutMs || DEFAULT_TOOL_TIMEOUT_MS);
        return { phase: 'running', onHost: kind.value.onHost, dispatchedAtMs: atMs, deadlineMs };
      });
    case 'toolFinished': {
      const { callId, outcome } = present(toolResultOf(record), 'tool result');
      const failure = outcome.case === 'error' ? outcome.value.code : undefined;
      return withCall({ ...run, takeovers: 0 }, callId, () => ({ phase: 'finished', failure }));
    }
    case 'stepEnded':
      return endStep(run);
    case 'executorAttached': {
      const { executorId, unstartedCallIds } = kind.value;
      return doubtRunningCalls(unstartedCallIds.reduce(undispatch, { ...run, executorId }), false);
    }
    case 'takenOver': {
      const counted = doubtRunningCalls({ ...run, takeovers: run.takeovers + 1 }, true);
      return run.step?.attempt?.open ? withOpenCall(counted, { orphaned: true }) : counted;
    }
    case 'abortRequested':
      return { ...run, aborting: true };
    case 'repairRequested':
      return { ...run, repairs: run.repairs + 1 };
    case 'compactionAbandoned':
      return withStep({ ...run, compactionAbandoned: true }, { attempt: undefined, retries: 0, unknowns: 0 });
    case 'parked':
      return { ...run, parked: kind.value.reason };
    default:
      throw new Error(`Broken invariant: ${kind.case} is not a record of a run`);
  }
}

/** Whether the step's calls, denials aside, all failed. */
export function allCallsFailed(run: RunState): boolean {
  const tried = callsOf(run).filter(({ failure }) => failure !== 'permission_denied');
  return tried.length > 0 && tried.every(({ failure }) => failure !== undefined);
}

function endStep(run: RunState): RunState {
  const calls = callsOf(run);
  if (calls.length === 0) return { ...run, step: undefined };
  const denied = calls.some(({ failure }) => failure === 'permission_denied');
  return { ...run, step: undefined, denied, failedSteps: allCallsFailed(run) ? run.failedSteps + 1 : 0 };
}

function endAttempt(before: RunState, ended: AttemptEnded, message: Message | undefined): RunState {
  const run = { ...before, usage: addUsage(before.usage, ended.usage) };
  const step = present(run.step, 'step');
  const attempt = present(step.attempt, 'attempt');
  const summary = attempt.started.summarizes !== undefined;
  if (ended.outcome === AttemptOutcome.SUCCEEDED) {
    const progressed = { ...run, takeovers: 0 };
    if (summary) return withStep(progressed, { attempt: undefined, mustCompact: false, retries: 0, unknowns: 0 });
    const parts = message?.parts ?? [];
    const calls = parts.flatMap(({ kind }): CallState[] =>
      kind.case === 'toolCall' ? [{ call: kind.value, spec: run.policy.tools.get(kind.value.tool), phase: 'new' }] : [],
    );
    const text = textOf(ended.shown.length > 0 ? ended.shown : parts);
    return withStep(progressed, { attempt: undefined, reply: { finishReason: ended.finishReason, text, calls } });
  }
  const tooLong = ended.code === 'prompt_too_long';
  return withStep(run, {
    attempt: { ...attempt, ended, open: undefined },
    retries: step.retries + Number(ended.retryAtMs > 0),
    unknowns: step.unknowns + Number(ended.outcome === AttemptOutcome.UNKNOWN),
    overflows: step.overflows + Number(tooLong && !summary),
    summaryOverflows: step.summaryOverflows + Number(tooLong && summary),
    mustCompact: step.mustCompact || (tooLong && !summary),
  });
}

/** The lookup's finding replaces the unknown outcome, and the usage that was known of it. */
function endLookup(run: RunState, found: AttemptEnded, message: Message | undefined): RunState {
  if (found.outcome === AttemptOutcome.UNSPECIFIED) return withAttempt(run, { open: undefined });
  const { unknowns, attempt } = present(run.step, 'step');
  const usage = found.usage ? subtractUsage(run.usage, attempt?.ended?.usage) : run.usage;
  const reopened = withStep(withAttempt({ ...run, usage }, { lookedUp: true }), { unknowns: unknowns - 1 });
  return endAttempt(reopened, found, message);
}

const undispatch = (run: RunState, id: string): RunState =>
  withCall(run, id, ({ decision }) => ({ phase: decision ? 'decided' : 'new' }));

function doubtRunningCalls(run: RunState, onHost: boolean): RunState {
  return mapCalls(run, (call) =>
    call.phase === 'running' && call.onHost === onHost ? { ...call, phase: 'in_doubt' } : call,
  );
}

const withStep = (run: RunState, change: Partial<StepState>): RunState => ({
  ...run,
  step: { ...present(run.step, 'step'), ...change },
});

const withAttempt = (run: RunState, change: Partial<AttemptState>): RunState =>
  withStep(run, { attempt: { ...present(run.step?.attempt, 'attempt'), ...change } });

const withOpenCall = (run: RunState, change: { fenced: true } | { orphaned: true }): RunState =>
  withAttempt(run, { open: { ...present(run.step?.attempt?.open, 'model call'), ...change } });

const withCall = (run: RunState, id: string, change: (call: CallState) => Partial<CallState>): RunState =>
  mapCalls(run, (state) => (state.call.id === id ? { ...state, ...change(state) } : state));

function mapCalls(run: RunState, change: (call: CallState) => CallState): RunState {
  const reply = run.step?.reply;
  return reply ? withStep(run, { reply: { ...reply, calls: reply.calls.map(change) } }) : run;
}
