import type { AttemptEnded } from '#log';
import { AttemptOutcome, WaitReason } from '#proto';
import { nearlyFull, rangeToSummarize } from './compaction.js';
import type { Decision, Wait } from './decide.js';
import { closeOrphan } from './model-outcome.js';
import { type LogRecord, record, runFailed, stepStarted } from './records.js';
import { setAside } from './set-aside.js';
import type { AttemptState, RunState, SessionState, StepState } from './state.js';
import type { Surroundings } from './surroundings.js';
import { totalTokens } from './usage.js';

const MAX_SUMMARY_OVERFLOWS = 3;

/** Decides for a step that has no reply yet. */
export function decideModel(state: SessionState, run: RunState, step: StepState, world: Surroundings): Decision {
  const { attempt } = step;
  if (attempt?.open) return attempt.open.orphaned ? closeOrphan(state, world) : {};
  if (!attempt?.ended) return send(state, run, step, world);
  const { ended } = attempt;
  if (ended.outcome === AttemptOutcome.UNKNOWN) {
    // Void the lost deltas before anything else can happen to the run.
    if (!step.fresh) return [stepStarted(run)];
    if (state.pin?.model?.lookup && !attempt.lookedUp) return blocked(run, world) ?? lookUp(state, run, attempt, world);
  }
  if (!mayTryAgain(run, step, attempt, ended)) return giveUp(state, run, attempt, ended);
  return ended.retryAtMs > world.nowMs ? { untilMs: ended.retryAtMs } : send(state, run, step, world);
}

export function overBudget(run: RunState): LogRecord[] | undefined {
  const { tokenBudget } = run.policy;
  if (tokenBudget === 0n || totalTokens(run.usage) < tokenBudget) return undefined;
  return runFailed(
    run,
    'budget_exceeded',
    `The run used ${totalTokens(run.usage)} tokens of a budget of ${tokenBudget}`,
  );
}

function mayTryAgain(run: RunState, step: StepState, attempt: AttemptState, ended: AttemptEnded): boolean {
  if (ended.outcome === AttemptOutcome.UNKNOWN) return step.unknowns <= run.policy.maxUnknownRetries;
  if (ended.code !== 'prompt_too_long') return ended.retryAtMs > 0;
  if (attempt.started.summarizes) return step.summaryOverflows <= MAX_SUMMARY_OVERFLOWS;
  // Once, unless summary requests were too long as well: each covers less then, and there is further to go.
  return step.overflows <= 4 ** step.summaryOverflows;
}

function giveUp(state: SessionState, run: RunState, attempt: AttemptState, ended: AttemptEnded): LogRecord[] {
  if (attempt.started.summarizes) return [record(run.turn, { case: 'compactionAbandoned', value: {} })];
  const code = ended.outcome === AttemptOutcome.UNKNOWN ? 'outcome_unknown' : ended.code;
  return [...(ended.contentRefused ? setAside(state, code) : []), ...runFailed(run, code, ended.detail)];
}

function send(state: SessionState, run: RunState, step: StepState, world: Surroundings): Decision {
  const obstacle = overBudget(run) ?? blocked(run, world);
  if (obstacle) return obstacle;
  const compacts = !run.compactionAbandoned && (step.mustCompact || nearlyFull(state));
  const summarizes = compacts ? rangeToSummarize(state) : undefined;
  if (step.mustCompact && !summarizes) return tooLong(state, run);
  if (!summarizes && !step.fresh) return [stepStarted(run)];
  const requestId = world.newRequestId();
  const { sha256, length } = world.render(state, summarizes);
  const grantSha256 = state.pin?.model?.remote ? world.grantSha256(requestId, 'send') : undefined;
  return [
    record(run.turn, { case: 'attemptStarted', value: { requestId, sha256, bytes: length, grantSha256, summarizes } }),
  ];
}

function tooLong(state: SessionState, run: RunState): LogRecord[] {
  const why = run.compactionAbandoned ? 'the request for a summary failed' : 'there is nothing earlier to summarise';
  const message = `The conversation is too long for the model, and ${why}`;
  return [...setAside(state, 'prompt_too_long'), ...runFailed(run, 'prompt_too_long', message)];
}

function lookUp(state: SessionState, run: RunState, { started }: AttemptState, world: Surroundings): LogRecord[] {
  const grantSha256 = state.pin?.model?.remote ? world.grantSha256(started.requestId, 'lookup') : undefined;
  return [record(run.turn, { case: 'lookupStarted', value: { grantSha256 } })];
}

function blocked(run: RunState, world: Surroundings): Wait | undefined {
  if (run.request.callerKey && !world.hasCallerKey(run.turn)) return { lacks: WaitReason.PROVIDER_KEY };
  return world.mayStartWork ? undefined : { untilMs: world.nowMs };
}
