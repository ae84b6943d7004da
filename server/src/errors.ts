import { Code, ConnectError } from '@connectrpc/connect';
import { ErrorDetailSchema } from '#proto';

/** Every code that an RPC can fail with, and its status. The proto comments say when. */
const statuses = {
  unauthenticated: Code.Unauthenticated,
  forbidden: Code.PermissionDenied,
  agent_locked: Code.PermissionDenied,
  invalid_request: Code.InvalidArgument,
  empty_prompt: Code.InvalidArgument,
  unknown_model: Code.InvalidArgument,
  unknown_agent: Code.InvalidArgument,
  invalid_tool_name: Code.InvalidArgument,
  duplicate_tool: Code.InvalidArgument,
  invalid_schema: Code.InvalidArgument,
  invalid_params: Code.InvalidArgument,
  approver_required: Code.InvalidArgument,
  content_unsupported: Code.InvalidArgument,
  invalid_cursor: Code.InvalidArgument,
  invalid_page_token: Code.InvalidArgument,
  invalid_history: Code.InvalidArgument,
  invalid_cron: Code.InvalidArgument,
  invalid_timezone: Code.InvalidArgument,
  session_not_found: Code.NotFound,
  run_not_found: Code.NotFound,
  call_not_found: Code.NotFound,
  artifact_not_found: Code.NotFound,
  schedule_not_found: Code.NotFound,
  request_id_reused: Code.AlreadyExists,
  name_taken: Code.AlreadyExists,
  provider_key_missing: Code.FailedPrecondition,
  adapter_unavailable: Code.FailedPrecondition,
  tools_unavailable: Code.FailedPrecondition,
  schedule_configured: Code.FailedPrecondition,
  session_busy: Code.FailedPrecondition,
  call_not_dispatched: Code.FailedPrecondition,
  call_finished: Code.FailedPrecondition,
  call_not_pending: Code.FailedPrecondition,
  turn_not_finished: Code.FailedPrecondition,
  history_diverged: Code.FailedPrecondition,
  stale_epoch: Code.FailedPrecondition,
  newer_format: Code.FailedPrecondition,
  limit_exceeded: Code.ResourceExhausted,
  overloaded: Code.ResourceExhausted,
  artifact_corrupt: Code.DataLoss,
  unavailable: Code.Unavailable,
  internal: Code.Internal,
} as const;

export type ErrorCode = keyof typeof statuses;

export interface ErrorFields {
  readonly runId?: string;
  readonly limit?: string;
  readonly retryAfterMs?: number;
}

const MAX_MESSAGE_CHARS = 1200;

/** A refusal that the caller may read. `cause` stays on the server. */
export class Refusal extends Error {
  override readonly name = 'Refusal';

  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly fields: ErrorFields = {},
    options?: ErrorOptions,
  ) {
    // In gRPC it travels in a header, percent-encoded, which half a surrogate pair cannot be.
    super(message.slice(0, MAX_MESSAGE_CHARS).toWellFormed(), options);
  }

  get status(): Code {
    return statuses[this.code];
  }

  toConnectError(): ConnectError {
    const detail = { desc: ErrorDetailSchema, value: { code: this.code, ...this.fields } };
    return new ConnectError(this.message, this.status, undefined, [detail]);
  }
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** Quotes a caller's value for an error message, which travels in a header and must stay short. */
export const quote = (value: string): string => JSON.stringify(value.length > 80 ? `${value.slice(0, 80)}…` : value);
