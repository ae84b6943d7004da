import { ConnectError } from '@connectrpc/connect';
import { FencelineError } from '#client';
import { messageOf } from '../errors.js';

/** A server's refusal ends with its code, which scripts and the docs can match. */
export function describeFailure(error: unknown): string {
  if (!(error instanceof FencelineError || error instanceof ConnectError)) return messageOf(error);
  const { code, message } = FencelineError.from(error);
  if (code !== 'unreachable') return `${message} (${code})`;
  if (error instanceof FencelineError) return message;
  return `Cannot reach the server (${message}). Start one with \`npx fenceline serve\`, or set --url or FENCELINE_URL.`;
}
