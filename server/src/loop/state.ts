import type { AttemptEnded, AttemptStarted, PermissionDecided, Pin, QueuedRun, RunRequest } from '#log';
import type { FinishReason, ToolCall, ToolSpec, Usage, WaitReason } from '#proto';
import type { History } from './history.js';
import type { Policy } from './policy.js';

/** Everything that the log says about a session. Immutable: `fold` returns a new one. */
export interface SessionState {
  /** The number of the last entry; 0 for a session that does not exist. */
  readonly head: number;
  readonly epoch: number;
  /** The entry from which a load must fold. */
  readonly base: number;
  readonly pin?: Pin;
  readonly history?: History;
  /** How many messages and turns the session has had. */
  readonly messages: number;
  readonly turns: number;
  readonly run?: RunState;
  readonly queue: readonly Queued[];
  /** The last message index that a provider has accepted in a request. */
  readonly acceptedThrough: number;
  /** Times that content was set aside since then. */
  readonly setAsides: number;
  /** Tokens that the provider last counted, and the history's weight at that point. */
  readonly measured?: { readonly tokens: number; readonly weight: number };
  /** Weight that has left the history since the last checkpoint. */
  readonly shed: number;
}

export interface Queued {
  readonly turn: number;
  readonly firstSeq: number;
  readonly run: QueuedRun;
}

export interface RunState {
  readonly turn: number;
  /** The first entry that mentions the run. */
  readonly firstSeq: number;
  readonly request: RunRequest;
  readonly policy: Policy;
  readonly title: string;
  readonly executorId: string;
  readonly usage: Usage;
  /** Steps started so far. */
  readonly steps: number;
  /** Unset between steps. */
  readonly step?: StepState;
  readonly aborting: boolean;
  readonly parked?: WaitReason;
  /** Steps running in which every call failed. */
  readonly failedSteps: number;
  /** The latest step with calls had one denied. */
  readonly denied: boolean;
  readonly repairs: number;
  /** Since the last reply or tool result. */
  readonly takeovers: number;
  readonly compactionAbandoned: boolean;
}

export interface StepState {
  /** How many times step_start was emitted. */
  readonly starts: number;
  /** No request has streamed under the latest step_start. */
  readonly fresh: boolean;
  readonly requests: number;
  readonly retries: number;
  readonly unknowns: number;
  /** Refusals as too long: of the step's own request, and of summary requests. */
  readonly overflows: number;
  readonly summaryOverflows: number;
  /** The step's request was too long, and no summary has shortened it yet. */
  readonly mustCompact: boolean;
  /** The latest model request, until it yields a reply or a summary. */
  readonly attempt?: AttemptState;
  readonly reply?: Reply;
}

export interface AttemptState {
  readonly started: AttemptStarted;
  readonly startedAtMs: number;
  readonly ended?: AttemptEnded;
  readonly lookedUp: boolean;
  /** The send or lookup that the owner has in flight. */
  readonly open?: OpenCall;
}

export interface OpenCall {
  readonly kind: 'send' | 'lookup';
  /** Empty unless the adapter is remote. */
  readonly grantSha256: Uint8Array;
  /** Recorded for remote adapters only. */
  readonly fenced: boolean;
  /** Its owner is gone. */
  readonly orphaned: boolean;
}

export interface Reply {
  readonly finishReason: FinishReason;
  readonly text: string;
  readonly calls: readonly CallState[];
}

export interface CallState {
  readonly call: ToolCall;
  /** Unset if the agent has no such tool. */
  readonly spec?: ToolSpec;
  /** `in_doubt`: it was running when its executor or its node was replaced. */
  readonly phase: 'new' | 'asked' | 'decided' | 'running' | 'in_doubt' | 'finished';
  readonly decision?: PermissionDecided;
  readonly onHost?: boolean;
  readonly dispatchedAtMs?: number;
  readonly deadlineMs?: number;
  /** The ToolFailure code, once it has failed. */
  readonly failure?: string;
}

export const emptySession: SessionState = {
  head: 0,
  epoch: 0,
  base: 1,
  // Spelt out, since copying is fastest when every state has the same keys.
  pin: undefined,
  history: undefined,
  run: undefined,
  measured: undefined,
  messages: 0,
  turns: 0,
  queue: [],
  acceptedThrough: 0,
  setAsides: 0,
  shed: 0,
};

const noCalls: readonly CallState[] = [];

export const callsOf = (run: RunState | undefined): readonly CallState[] => run?.step?.reply?.calls ?? noCalls;

export const attemptOf = (state: SessionState): AttemptState | undefined => state.run?.step?.attempt;

/** Whether the call goes to a remote adapter, whose fence is a record. */
export const isRemote = ({ grantSha256 }: OpenCall): boolean => grantSha256.length > 0;

/** Work that lives in the owner's memory. Without any, another node may drive the session. */
export const hasOwnerWork = (state: SessionState): boolean =>
  attemptOf(state)?.open !== undefined || callsOf(state.run).some((call) => call.phase === 'running' && call.onHost);

/** A value that the log's own order guarantees. */
export function present<T>(value: T | undefined, what: string): T {
  if (value === undefined) throw new Error(`Broken invariant: no ${what}`);
  return value;
}
