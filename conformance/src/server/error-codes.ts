import { Code } from '@connectrpc/connect';
import { type ErrorDetail, ErrorDetailSchema } from '#proto';
import { equal, failsWith, present, statusName } from '../runner/expect.js';
import type { Trial } from '../runner/trial.js';

const byStatus = [
  [Code.Unauthenticated, ['unauthenticated']],
  [Code.PermissionDenied, ['forbidden', 'agent_locked']],
  [
    Code.InvalidArgument,
    [
      'invalid_request',
      'empty_prompt',
      'unknown_model',
      'unknown_agent',
      'invalid_tool_name',
      'duplicate_tool',
      'invalid_schema',
      'invalid_params',
      'approver_required',
      'content_unsupported',
      'invalid_cursor',
      'invalid_page_token',
      'invalid_history',
      'invalid_cron',
      'invalid_timezone',
    ],
  ],
  [Code.NotFound, ['session_not_found', 'run_not_found', 'call_not_found', 'artifact_not_found', 'schedule_not_found']],
  [Code.AlreadyExists, ['request_id_reused', 'name_taken']],
  [
    Code.FailedPrecondition,
    [
      'provider_key_missing',
      'adapter_unavailable',
      'session_busy',
      'call_not_dispatched',
      'call_finished',
      'call_not_pending',
      'turn_not_finished',
      'history_diverged',
      'stale_epoch',
    ],
  ],
  [Code.ResourceExhausted, ['limit_exceeded']],
] as const;

/** The codes that a caller can bring about safely. */
export type ErrorCode = (typeof byStatus)[number][1][number];

export const statuses = Object.fromEntries(
  byStatus.flatMap(([status, codes]) => codes.map((code) => [code, status])),
) as Readonly<Record<ErrorCode, Code>>;

/** Awaits a call that must fail with `code`, under that code's status. */
export async function refused(call: Promise<unknown>, code: ErrorCode): Promise<ErrorDetail> {
  const error = await failsWith(call, statuses[code], `${statusName(statuses[code])} ${code}`);
  const detail = present('the ErrorDetail', error.findDetails(ErrorDetailSchema)[0]);
  equal('the error code', detail.code, code);
  present('the error message', error.rawMessage);
  return detail;
}

/** For a change that takes seconds to reach every node: repeats the call until it fails, which must be with `code`. */
export async function refusedSoon(trial: Trial, call: () => Promise<unknown>, code: ErrorCode): Promise<void> {
  const { reason } = await trial.until(`a refusal with ${code}`, async () => {
    const [result] = await Promise.allSettled([call()]);
    return result.status === 'rejected' ? result : undefined;
  });
  await refused(Promise.reject(reason), code);
}
