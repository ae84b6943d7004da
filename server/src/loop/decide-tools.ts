import { create } from '@bufbuild/protobuf';
import { type PermissionRequest, PermissionRequestSchema, Risk, StopReason, WaitReason } from '#proto';
import type { Decision } from './decide.js';
import { permissionFor, readOutputTool } from './policy.js';
import { type LogRecord, record, toolFailure, toolFinished } from './records.js';
import { type CallState, callsOf, type RunState, type SessionState } from './state.js';
import type { Surroundings } from './surroundings.js';

/** Decides for a step whose reply has calls. Returns nothing once all of them have finished. */
export function decideTools(state: SessionState, run: RunState, world: Surroundings): Decision | undefined {
  const open = callsOf(run).filter(({ phase }) => phase !== 'finished');
  if (open.length === 0) return undefined;
  const stopping = stopAskedBy(run) !== undefined;
  const closed = open.flatMap((call) => close(run, call, stopping, world.nowMs));
  if (closed.length > 0) return closed;

  const deadlines = open.flatMap(({ phase, deadlineMs }) => (phase === 'running' ? [deadlineMs ?? 0] : []));
  const untilMs = deadlines.length > 0 ? deadlines.reduce((a, b) => Math.min(a, b)) : undefined;
  const records: LogRecord[] = [];
  for (const call of runTogether(open)) {
    if (call.phase === 'running') continue;
    if (call.phase === 'asked') break;
    const gated = call.phase === 'new' ? gate(run, call, world) : undefined;
    if (gated) return [...records, gated];
    const onHost = Boolean(state.pin?.agent) || call.spec === readOutputTool;
    if (!onHost && !world.hasExecutor(run.turn, run.executorId)) {
      return records.length > 0 ? records : { untilMs, lacks: WaitReason.EXECUTOR };
    }
    if (!world.mayStartWork) return { untilMs: world.nowMs };
    records.push(record(run.turn, { case: 'toolDispatched', value: { callId: call.call.id, onHost } }));
  }
  return records.length > 0 ? records : { untilMs };
}

/** Fails every open call of a run that is ending. Returns nothing if none is open. */
export function closeCalls(run: RunState): LogRecord[] | undefined {
  const open = callsOf(run).filter(({ phase }) => phase !== 'finished');
  if (open.length === 0) return undefined;
  return open.map((call) => (hasStarted(call) ? unknown(run, call, 'The run was stopped') : notRun(run, call)));
}

export function stopAskedBy(run: RunState): StopReason | undefined {
  for (const { decision, failure, spec } of callsOf(run)) {
    if (decision?.stop && !decision.approved) return StopReason.PERMISSION_DENIED;
    if (spec?.stopOnError && failure && failure !== 'permission_denied' && failure !== 'not_run') {
      return StopReason.TOOL_ERROR;
    }
  }
  return undefined;
}

export const permissionRequestOf = ({ call, spec }: CallState): PermissionRequest =>
  create(PermissionRequestSchema, {
    id: call.id,
    tool: call.tool,
    inputJson: call.inputJson,
    dangerous: spec?.dangerous,
    risk: spec?.risk || (spec?.dangerous ? Risk.HIGH : Risk.LOW),
  });

/** The first open call, and its read-only neighbours if it is read-only. */
function runTogether(open: readonly CallState[]): readonly CallState[] {
  const end = open.findIndex(({ spec }) => !spec?.readOnly);
  return end < 0 ? open : open.slice(0, Math.max(end, 1));
}

/** Ends a call that can no longer succeed. */
function close(run: RunState, call: CallState, stopping: boolean, nowMs: number): LogRecord[] {
  const { phase, spec, decision, deadlineMs = 0 } = call;
  if (phase === 'running') return nowMs < deadlineMs ? [] : [unknown(run, call, 'The time limit passed')];
  if (phase === 'in_doubt') {
    const repeatable = (spec?.readOnly || spec?.idempotent) && !stopping;
    return repeatable ? [] : [unknown(run, call, 'The process that ran it was lost')];
  }
  if (decision && !decision.approved) return [fail(run, call, 'permission_denied', denial(decision.reason))];
  return stopping ? [notRun(run, call)] : [];
}

/** Checks a new call. Returns nothing if it may be dispatched. */
function gate(run: RunState, state: CallState, world: Surroundings): LogRecord | undefined {
  const { call, spec } = state;
  if (!spec) return fail(run, state, 'unknown_tool', `There is no tool named "${call.tool}"`);
  const problem = spec.inputSchemaJson ? world.validate(spec.inputSchemaJson, call.inputJson) : undefined;
  if (problem !== undefined) return fail(run, state, 'invalid_input', `Invalid input: ${problem}`);
  switch (permissionFor(run.policy.permission, spec)) {
    case 'allow':
      return undefined;
    case 'deny':
      return fail(run, state, 'permission_denied', denial("the run's permission mode does not allow this tool"));
    case 'ask':
      return record(run.turn, { case: 'permissionRequested', value: permissionRequestOf(state) });
  }
}

const hasStarted = ({ phase }: CallState): boolean => phase === 'running' || phase === 'in_doubt';

const denial = (reason: string): string => (reason ? `Permission denied: ${reason}` : 'Permission denied');

const fail = (run: RunState, { call }: CallState, code: string, message: string): LogRecord =>
  toolFinished(run.turn, call, toolFailure(code, message));

const notRun = (run: RunState, call: CallState): LogRecord =>
  fail(run, call, 'not_run', 'The run ended before this call started');

const unknown = (run: RunState, call: CallState, cause: string): LogRecord =>
  fail(run, call, 'outcome_unknown', `${cause} while this call was running. Its effect may or may not have happened.`);
