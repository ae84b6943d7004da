import type { Risk } from './events.js';
import type { Schema } from './schema.js';

export interface ToolContext {
  /** Fires when the call times out, its run is aborted, or the server closes it. */
  readonly signal: AbortSignal;
  /** The same on every dispatch of this call, and unique to it. */
  readonly idempotencyKey: string;
  readonly runId: string;
  readonly callId: string;
  /** W3C trace context, when the server traces. */
  readonly traceparent?: string;
  /** Whose run it is, when the tool runs on a server. */
  readonly tenant?: string;
}

export interface ToolOptions<Input> {
  /** 1 to 64 of A-Z a-z 0-9 _ -. */
  readonly name: string;
  readonly description?: string;
  /** Of an object. Without one, any object is accepted. */
  readonly schema?: Schema<Input>;
  /** Returns a JSON value, or `withAttachments(…)`. The message of what it throws goes to the model. */
  handler(input: Input, context: ToolContext): unknown;
  /** Has no effect, so it runs beside its neighbours, and again if its outcome is in doubt. */
  readonly readOnly?: boolean;
  /** Harmless to repeat under one idempotency key, so it runs again if its outcome is in doubt. */
  readonly idempotent?: boolean;
  /** Runs only with approval, as does a `high` risk. */
  readonly dangerous?: boolean;
  readonly risk?: Risk;
  /** From dispatch. Defaults to two minutes. */
  readonly timeoutMs?: number;
  /** `stop` ends the run when this tool fails. By default the model gets the error. */
  readonly onError?: 'continue' | 'stop';
}

export type Tool = ToolOptions<unknown>;

/** Declares a tool that runs in this process, and gives its handler the schema's type. */
export function tool<Input = Record<string, unknown>>(options: ToolOptions<Input>): Tool {
  return options;
}
