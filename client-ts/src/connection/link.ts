import type { MessageInitShape } from '@bufbuild/protobuf';
import type { FencelineError } from '../errors.js';
import type { ExchangeCallSchema, RunFrame } from '../gen/fenceline/v1/agent_pb.js';

type Call = NonNullable<MessageInitShape<typeof ExchangeCallSchema>['request']>;
export type StreamCall = Extract<Call, { case: 'runAgent' | 'watchRun' }>;
export type UnaryCall = Extract<Call, { case: 'submitToolResult' | 'decidePermission' | 'abortRun' | 'releaseRun' }>;

/** Takes a call's replies. Neither method is called before `send` has returned, or after a cancel. */
export interface Sink {
  frame(frame: RunFrame): void;
  end(error?: FencelineError): void;
}

/** Carries the calls of a run, once each: retrying is the caller's job. */
export interface Link {
  /**
   * Starts a call and returns the function that cancels it. The call ends with `unreachable` if its connection
   * falls silent, or if the first reply takes longer than `patienceMs`.
   */
  send(call: StreamCall | UnaryCall, sink: Sink, patienceMs: number): () => void;
}
