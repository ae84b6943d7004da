import { FinishReason, StopReason, type WaitReason } from '#proto';
import { decideModel, overBudget } from './decide-model.js';
import { closeCalls, decideTools, stopAskedBy } from './decide-tools.js';
import { allCallsFailed } from './fold-run.js';
import { startQueued } from './inputs.js';
import { note } from './messages.js';
import { interruptModel } from './model-outcome.js';
import { type LogRecord, record, runDone, runFailed, stepEnded, stepStarted } from './records.js';
import { setAside } from './set-aside.js';
import { callsOf, type Reply, type RunState, type SessionState } from './state.js';
import type { Surroundings } from './surroundings.js';

/** Records to append, after which the loop decides again; or what the session waits for. */
export type Decision = LogRecord[] | Wait;

export interface Wait {
  /** When to decide again, even if nothing arrives. */
  readonly untilMs?: number;
  /** Something that only a caller can bring. */
  readonly lacks?: WaitReason.EXECUTOR | WaitReason.PROVIDER_KEY;
}

const MAX_TAKEOVERS = 8;
const MAX_REPAIRS = 1;

/** The next thing to record. Effects follow from committed records, so any node can take over. */
export function decide(state: SessionState, world: Surroundings): Decision {
  const { run, queue } = state;
  if (!run) return queue[0] ? startQueued(state, queue[0]) : {};
  const decision = decideRun(state, run, world);
  if (Array.isArray(decision) || decision.lacks === undefined || decision.lacks === run.parked) return decision;
  return [record(run.turn, { case: 'parked', value: { reason: decision.lacks } })];
}

function decideRun(state: SessionState, run: RunState, world: Surroundings): Decision {
  if (run.aborting) return windDown(state, run, world) ?? runDone(run, StopReason.ABORTED);
  const fatal = fatalError(state, run, world);
  if (fatal) return windDown(state, run, world) ?? runFailed(run, fatal.code, fatal.message);
  if (!run.step) return overBudget(run) ?? [stepStarted(run)];
  const { reply } = run.step;
  if (!reply) return decideModel(state, run, run.step, world);
  if (reply.calls.length === 0) return afterAnswer(state, run, reply, world);
  return decideTools(state, run, world) ?? afterCalls(run);
}

function fatalError(
  { pin }: SessionState,
  run: RunState,
  world: Surroundings,
): { code: string; message: string } | undefined {
  if (world.faulted)
    return { code: 'internal', message: "The run could not be recorded; the server's log has the cause" };
  if (run.takeovers > MAX_TAKEOVERS) {
    return {
      code: 'too_many_takeovers',
      message: `The run lost its node ${run.takeovers} times without making progress`,
    };
  }
  if (!pin?.agent || world.hasHostAgent(pin.agent)) return undefined;
  // Reading a run must not end it: the agent may be back before anyone decides.
  if (callsOf(run).find(({ phase }) => phase !== 'finished')?.phase === 'asked') return undefined;
  return { code: 'unknown_agent', message: `The agent "${pin.agent}" is no longer configured` };
}

/** Closes whatever is open, or returns nothing once the run can end. */
function windDown(state: SessionState, run: RunState, world: Surroundings): LogRecord[] | undefined {
  return interruptModel(state, run, world) ?? closeCalls(run);
}

function afterAnswer(state: SessionState, run: RunState, reply: Reply, world: Surroundings): LogRecord[] {
  switch (reply.finishReason) {
    case FinishReason.TRUNCATED:
      return runFailed(run, 'output_truncated', "The reply reached the model's output limit");
    case FinishReason.REFUSED:
      return [...setAside(state, 'refusal'), ...runFailed(run, 'refusal', 'The model declined to answer')];
    case FinishReason.PAUSED:
      return nextStep(run);
  }
  const { outputSchemaJson, maxSteps } = run.policy;
  const problem = outputSchemaJson ? world.validate(outputSchemaJson, reply.text) : undefined;
  if (problem === undefined) return runDone(run, run.denied ? StopReason.PERMISSION_DENIED : StopReason.END_TURN);
  if (run.repairs >= MAX_REPAIRS || run.steps >= maxSteps) {
    return runFailed(run, 'invalid_output', `The answer does not satisfy the output schema: ${problem}`);
  }
  const request = note(`That answer does not satisfy the JSON Schema: ${problem}. Reply with the corrected JSON only.`);
  return [stepEnded(run), record(run.turn, { case: 'repairRequested', value: {} }, request)];
}

function afterCalls(run: RunState): LogRecord[] {
  const { maxFailedSteps } = run.policy;
  const keepsFailing = maxFailedSteps > 0 && run.failedSteps + 1 >= maxFailedSteps && allCallsFailed(run);
  const stop = stopAskedBy(run) ?? (keepsFailing ? StopReason.TOOL_ERROR : undefined);
  return stop === undefined ? nextStep(run) : runDone(run, stop);
}

const nextStep = (run: RunState): LogRecord[] =>
  run.steps >= run.policy.maxSteps ? runDone(run, StopReason.MAX_STEPS) : [stepEnded(run)];
