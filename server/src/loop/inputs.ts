/** What callers can do to a session. Each function returns the records to append, or throws a refusal. */
import { equals } from '@bufbuild/protobuf';
import { type PermissionDecided, type Pin, PinSchema, type QueuedRun } from '#log';
import { IfBusy, Role, StopReason } from '#proto';
import { quote, Refusal } from '../errors.js';
import { messagesOf } from './history.js';
import { runIdOf } from './ids.js';
import { newMessage } from './messages.js';
import { type LogRecord, record, type ToolOutcome, toolFinished } from './records.js';
import { attemptOf, type CallState, callsOf, type OpenCall, present, type Queued, type SessionState } from './state.js';
import { noUsage } from './usage.js';

export interface RunIntent {
  readonly sessionId: string;
  readonly run: QueuedRun;
  readonly ifBusy: IfBusy;
  /** The token to name if this interrupts other runs. */
  readonly by: string;
}

/** The new run's turn is `state.turns + 1`. */
export function requestRun(state: SessionState, { sessionId, run, ifBusy, by }: RunIntent): LogRecord[] {
  refuseIfBusy(state, sessionId, ifBusy);
  const turn = state.turns + 1;
  const ahead = liveTurns(state);
  if (ahead.length === 0) return [...checkpoint(state), ...start(state, turn, run)];
  const aborts = ifBusy === IfBusy.INTERRUPT ? ahead.flatMap((other) => abortRun(state, other, by)) : [];
  return [...aborts, record(turn, { case: 'runQueued', value: run })];
}

export function refuseIfBusy(state: SessionState, sessionId: string, ifBusy: IfBusy): void {
  const [turn] = liveTurns(state);
  if (turn === undefined || ifBusy === IfBusy.QUEUE || ifBusy === IfBusy.INTERRUPT) return;
  const runId = runIdOf(sessionId, turn);
  throw new Refusal('session_busy', `The session is busy with run ${runId}`, { runId });
}

export const startQueued = (state: SessionState, { turn, run }: Queued): LogRecord[] => start(state, turn, run);

export const pinAgent = (state: SessionState, pin: Pin): LogRecord[] =>
  state.pin && equals(PinSchema, state.pin, pin) ? [] : [record(0, { case: 'pinned', value: pin })];

export function abortRun(state: SessionState, turn: number, by: string): LogRecord[] {
  if (state.run?.turn === turn)
    return state.run.aborting ? [] : [record(turn, { case: 'abortRequested', value: { by } })];
  if (!liveTurns(state).includes(turn)) return [];
  const outcome = { case: 'done', value: { usage: noUsage, stopReason: StopReason.ABORTED } } as const;
  return [
    record(turn, { case: 'abortRequested', value: { by } }),
    record(turn, { case: 'runFinished', value: { outcome } }),
  ];
}

export function attachExecutor(
  state: SessionState,
  turn: number,
  executorId: string,
  reconnecting: boolean,
): LogRecord[] {
  const current = executorOf(state, turn);
  if (current === undefined || current === executorId || (reconnecting && current !== '')) return [];
  return [record(turn, { case: 'executorAttached', value: { executorId } })];
}

export function releaseRun(
  state: SessionState,
  turn: number,
  executorId: string,
  startedCallIds: readonly string[],
): LogRecord[] {
  if (!executorId || executorOf(state, turn) !== executorId) return [];
  const unstartedCallIds = callsOf(state.run?.turn === turn ? state.run : undefined)
    // A call that may be repeated stays in doubt, since an earlier executor may have started it.
    .filter(({ phase, onHost, spec }) => phase === 'running' && !onHost && !spec?.readOnly && !spec?.idempotent)
    .map(({ call }) => call.id)
    .filter((id) => !startedCallIds.includes(id));
  return [record(turn, { case: 'executorAttached', value: { unstartedCallIds } })];
}

export interface CallAddress {
  readonly turn: number;
  readonly callId: string;
}

/** The call, if it is in flight with that executor. */
export function dispatchedCall(state: SessionState, address: CallAddress, executorId: string): CallState {
  const call = findCall(state, address);
  if (call?.phase === 'running' && !call.onHost && state.run?.executorId === executorId) return call;
  throw new Refusal('call_not_dispatched', `The call ${quote(address.callId)} is not in flight with this executor`);
}

export const submitToolResult = (
  state: SessionState,
  address: CallAddress,
  executorId: string,
  outcome: ToolOutcome,
): LogRecord[] => [toolFinished(address.turn, dispatchedCall(state, address, executorId).call, outcome)];

export function decidePermission(state: SessionState, turn: number, decision: PermissionDecided): LogRecord[] {
  const { callId } = decision;
  if (findCall(state, { turn, callId })?.phase === 'asked' && !state.run?.aborting) {
    return [record(turn, { case: 'permissionDecided', value: decision })];
  }
  throw new Refusal('call_not_pending', `The call ${quote(callId)} is not waiting for a decision`);
}

/** The model call that a context token was made for, while it may still act. */
export function grantedCall(state: SessionState, grantSha256: Uint8Array): OpenCall {
  const open = attemptOf(state)?.open;
  if (open && !open.orphaned && !state.run?.aborting && Buffer.compare(open.grantSha256, grantSha256) === 0)
    return open;
  throw new Refusal('stale_epoch', 'The call that this token was made for has ended');
}

export function fenceAttempt(state: SessionState, grantSha256: Uint8Array): LogRecord[] {
  const { kind, fenced } = grantedCall(state, grantSha256);
  return kind === 'send' && !fenced
    ? [record(present(state.run, 'run').turn, { case: 'attemptFenced', value: {} })]
    : [];
}

export const findCall = (state: SessionState, { turn, callId }: CallAddress): CallState | undefined =>
  state.run?.turn === turn ? callsOf(state.run).find(({ call }) => call.id === callId) : undefined;

/** The run in progress, then the queued ones. */
export const liveTurns = ({ run, queue }: SessionState): number[] => [
  ...(run ? [run.turn] : []),
  ...queue.map(({ turn }) => turn),
];

function executorOf({ run, queue }: SessionState, turn: number): string | undefined {
  return run?.turn === turn ? run.executorId : queue.find((queued) => queued.turn === turn)?.run.request?.executorId;
}

const start = (state: SessionState, turn: number, { request, input, pin }: QueuedRun): LogRecord[] => [
  ...pinAgent(state, present(pin, 'pin')),
  record(turn, { case: 'runStarted', value: present(request, 'request') }, newMessage(Role.USER, input)),
];

/** Written only once as much has left the history as it copies, so storage stays linear. */
export function checkpoint(state: SessionState): LogRecord[] {
  const { shed, history, pin, turns, messages, acceptedThrough, setAsides } = state;
  if (!history || shed < history.weight) return [];
  const value = { pin, history: messagesOf(history), turns, messages, acceptedThrough, setAsides };
  return [record(0, { case: 'checkpoint', value })];
}
