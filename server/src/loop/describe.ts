/** A run as callers see it. */
import { create } from '@bufbuild/protobuf';
import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { type Run, RunSchema, RunState as Status, type Waiting, WaitingSchema, WaitReason } from '#proto';
import { permissionRequestOf } from './decide-tools.js';
import { titleOf } from './fold.js';
import { runIdOf } from './ids.js';
import { callsOf, type RunState, type SessionState } from './state.js';
import { noUsage } from './usage.js';

export function waitingOf(run: RunState | undefined): Waiting | undefined {
  if (!run || run.aborting) return undefined;
  const asked = callsOf(run).find(({ phase }) => phase === 'asked');
  if (asked)
    return create(WaitingSchema, { reason: WaitReason.APPROVAL, permissionRequest: permissionRequestOf(asked) });
  if (run.parked) return create(WaitingSchema, { reason: run.parked });
  const retryAtMs = run.step?.attempt?.ended?.retryAtMs;
  return retryAtMs ? create(WaitingSchema, { reason: WaitReason.RETRY, until: timestampFromMs(retryAtMs) }) : undefined;
}

export const sameWait = (a: Waiting | undefined, b: Waiting | undefined): boolean =>
  a?.reason === b?.reason &&
  a?.permissionRequest?.id === b?.permissionRequest?.id &&
  a?.until?.seconds === b?.until?.seconds &&
  a?.until?.nanos === b?.until?.nanos;

export interface LiveRun {
  readonly run: Run;
  readonly firstSeq: number;
}

/** A run that is queued or in progress. */
export function describeRun(state: SessionState, sessionId: string, turn: number): LiveRun | undefined {
  const identity = { id: runIdOf(sessionId, turn), sessionId, turn };
  if (state.run?.turn === turn) {
    const { title, steps, usage, request, firstSeq } = state.run;
    const waiting = waitingOf(state.run);
    const agent = { agent: state.pin?.agent, model: state.pin?.settings?.model };
    const progress = { state: waiting ? Status.WAITING : Status.RUNNING, waiting, steps, usage };
    const createdAt = timestampFromMs(request.requestedAtMs);
    return { firstSeq, run: create(RunSchema, { ...identity, ...agent, ...progress, title, createdAt }) };
  }
  const queued = state.queue.find((other) => other.turn === turn);
  if (!queued) return undefined;
  const { pin, input, request } = queued.run;
  const agent = { agent: pin?.agent, model: pin?.settings?.model };
  const createdAt = timestampFromMs(request?.requestedAtMs ?? 0);
  const progress = { state: Status.QUEUED, usage: noUsage };
  return {
    firstSeq: queued.firstSeq,
    run: create(RunSchema, { ...identity, ...agent, ...progress, title: titleOf(input), createdAt }),
  };
}

export function finishedRun(run: Run, outcome: Run['outcome'], atMs: number): Run {
  const state = outcome.case === 'done' ? Status.DONE : Status.FAILED;
  return { ...run, state, outcome, waiting: undefined, finishedAt: timestampFromMs(atMs) };
}
