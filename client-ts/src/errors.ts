import { Code, ConnectError } from '@connectrpc/connect';
import type { Usage } from './events.js';
import { ErrorDetailSchema } from './gen/fenceline/v1/error_pb.js';

/** A mistake in how an agent or a model was set up. Nothing was stored or sent. */
export class ConfigError extends Error {
  override readonly name = 'ConfigError';

  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export interface ErrorFields {
  /** The run that failed; for `session_busy`, the run in the way. */
  readonly runId?: string;
  /** For `limit_exceeded` and `overloaded`: the limit's name. */
  readonly limit?: string;
  readonly retryAfterMs?: number;
  /** What a failed run used. */
  readonly usage?: Usage;
  /** The text of a truncated, refused or invalid reply. */
  readonly partialText?: string;
}

/** A refused request, a failed run or a lost server. Branch on `code`, which is stable. */
export class FencelineError extends Error implements ErrorFields {
  override readonly name = 'FencelineError';
  declare readonly runId?: string;
  declare readonly limit?: string;
  declare readonly retryAfterMs?: number;
  declare readonly usage?: Usage;
  declare readonly partialText?: string;

  constructor(
    readonly code: string,
    message: string,
    fields: ErrorFields = {},
    options?: ErrorOptions,
  ) {
    super(message, options);
    for (const [key, value] of Object.entries(fields)) if (value) Object.assign(this, { [key]: value });
  }

  /** Reads the server's code from an error of the generated clients. A broken connection is `unreachable`. */
  static from(error: unknown): FencelineError {
    if (error instanceof FencelineError) return error;
    const cause = ConnectError.from(error);
    const [detail] = cause.findDetails(ErrorDetailSchema);
    if (!detail) {
      // Node's error for a name whose every address refused has no message of its own.
      const message = cause.cause instanceof AggregateError ? messageOf(cause.cause.errors[0]) : cause.rawMessage;
      return new FencelineError(codeWithoutDetail(cause), message, {}, { cause });
    }
    const { code, runId, limit, retryAfterMs } = detail;
    return new FencelineError(code, cause.rawMessage, { runId, limit, retryAfterMs }, { cause });
  }
}

/** Such an error comes from the network, from a proxy, or from a server that is not Fenceline. */
function codeWithoutDetail({ code, rawMessage }: ConnectError): string {
  if (code === Code.Unauthenticated) return 'unauthenticated';
  if (code === Code.PermissionDenied) return 'forbidden';
  if (code === Code.Unimplemented) return 'unimplemented';
  if (code === Code.ResourceExhausted || rawMessage === 'HTTP 413') return 'limit_exceeded';
  return 'unreachable';
}

/** Whether the same request may succeed later. */
export const isTransient = ({ code }: FencelineError): boolean =>
  code === 'unreachable' || code === 'unavailable' || code === 'overloaded';

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
