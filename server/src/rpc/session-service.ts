import type { ServiceImpl } from '@connectrpc/connect';
import type { SessionService } from '#proto';
import { listMessages } from '../runtime/list-messages.js';
import type { Runtime } from '../runtime/runtime.js';
import { createSession, getSession } from '../runtime/sessions.js';
import { callerOf } from './auth.js';

export const sessionService = ({ drivers, node }: Runtime): Partial<ServiceImpl<typeof SessionService>> => ({
  createSession: async (request, context) => ({ session: await createSession(drivers, callerOf(context), request) }),
  getSession: async ({ sessionId }, context) => ({ session: await getSession(drivers, callerOf(context), sessionId) }),
  listMessages: (request, context) => listMessages(node, callerOf(context), request),
});
