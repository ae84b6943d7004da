import type { UnaryCall } from './connection/link.js';
import { messageOf } from './errors.js';
import type { Risk } from './events.js';

export interface PermissionRequest {
  tool: string;
  input: unknown;
  dangerous: boolean;
  risk: Risk;
}

/** What `decide` needs, should the handler defer. */
export interface PermissionContext {
  readonly runId: string;
  readonly callId: string;
}

export interface Decision {
  readonly approved: boolean;
  /** Goes to the model after a denial. */
  readonly reason?: string;
  /** With a denial: also end the run. */
  readonly stop?: boolean;
}

type Answer = Decision | { readonly defer: true };

/** One that throws has denied. */
export type PermissionHandler = (request: PermissionRequest, context: PermissionContext) => Answer | Promise<Answer>;

export type Permission = 'auto' | 'readonly' | 'ask' | PermissionHandler;

/** Returns nothing if the handler defers. */
export async function ask(
  handler: PermissionHandler,
  request: PermissionRequest,
  context: PermissionContext,
): Promise<Decision | undefined> {
  try {
    const answer: Partial<Decision & { defer: boolean }> | undefined = await handler(request, context);
    if (answer?.defer === true) return undefined;
    if (typeof answer?.approved !== 'boolean') throw new Error('it must return { approved } or { defer: true }');
    return { ...answer, approved: answer.approved };
  } catch (error) {
    return { approved: false, reason: `The permission handler failed: ${messageOf(error)}` };
  }
}

/** Only `true` approves, so that a form field holding "false" cannot. */
export function decisionCall({ runId, callId }: PermissionContext, { approved, reason, stop }: Decision): UnaryCall {
  const value = { runId, callId, approved: approved === true, reason: String(reason ?? ''), stop: Boolean(stop) };
  return { case: 'decidePermission', value };
}
