import type { MessageRange, Part, Usage } from '#proto';
import type { Rendering } from './render.js';
import type { SessionState } from './state.js';

/** What a decision may know beyond the log. Passing it in keeps the loop pure. */
export interface Surroundings {
  readonly nowMs: number;
  /** The last entry could not be drafted or stored, so the run must end. */
  readonly faulted: boolean;
  /** In [0, 1). */
  random(): number;
  /** False on a node that is stopping: it records outcomes but starts nothing. */
  readonly mayStartWork: boolean;
  /** Whether a stream on this node is that executor, or carries the caller's key. */
  hasExecutor(turn: number, executorId: string): boolean;
  hasCallerKey(turn: number): boolean;
  hasHostAgent(name: string): boolean;
  /** Says what is wrong with `json`, or nothing if it satisfies the schema. */
  validate(schemaJson: string, json: string): string | undefined;
  /** The step's request, or the request for a summary of a range. */
  render(state: SessionState, summarizes?: MessageRange): Rendering;
  newRequestId(): string;
  /** The hash of the context token that this node would give a remote adapter for the call. */
  grantSha256(requestId: string, kind: 'send' | 'lookup'): Uint8Array;
  /** Stops reading this node's model call, and returns all that it has shown. */
  interrupt(): Interrupted;
}

export interface Interrupted {
  readonly shown: Part[];
  readonly usage?: Usage;
  /** Its fence had passed. */
  readonly sent: boolean;
}
