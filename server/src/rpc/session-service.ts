import type { ServiceImpl } from '@connectrpc/connect';
import type { SessionService } from '#proto';
import type { Runtime } from '../runtime/runtime.js';
import { deleteSession } from '../runtime/sessions/delete-session.js';
import { exportSession } from '../runtime/sessions/export-session.js';
import { forkSession } from '../runtime/sessions/fork-session.js';
import { importSession } from '../runtime/sessions/import-session.js';
import { listMessages } from '../runtime/sessions/list-messages.js';
import { createSession, getSession, listSessions } from '../runtime/sessions/sessions.js';
import { callerOf } from './auth.js';

export const sessionService = ({ drivers, node }: Runtime): ServiceImpl<typeof SessionService> => ({
  createSession: async (request, context) => ({ session: await createSession(drivers, callerOf(context), request) }),
  getSession: async ({ sessionId }, context) => ({ session: await getSession(drivers, callerOf(context), sessionId) }),
  listSessions: (request, context) => listSessions(node, callerOf(context), request),
  listMessages: (request, context) => listMessages(node, callerOf(context), request),
  forkSession: async (request, context) => ({ session: await forkSession(drivers, callerOf(context), request) }),
  async *exportSession(request, context) {
    for await (const item of exportSession(drivers, callerOf(context), request)) {
      callerOf(context).use();
      yield { item };
    }
  },
  importSession: async (request, context) => ({ session: await importSession(drivers, callerOf(context), request) }),
  async deleteSession({ sessionId }, context) {
    await deleteSession(drivers, callerOf(context).tenant, sessionId);
    return {};
  },
});
