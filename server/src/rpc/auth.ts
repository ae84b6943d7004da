import { createContextKey, type HandlerContext, type Interceptor } from '@connectrpc/connect';
import { authorize } from '../auth/access.js';
import type { Credential } from '../auth/credential.js';
import { present } from '../loop/state.js';

export { DEFAULT_TENANT } from '../auth/credential.js';

/** Set by the gate, before the request is read. */
export const callerKey = createContextKey<Credential | undefined>(undefined);

export const callerOf = (context: HandlerContext): Credential => present(context.values.get(callerKey), 'caller');

export const bearerOf = (headers: Headers): string =>
  /^Bearer +(\S+)$/i.exec(headers.get('authorization') ?? '')?.[1] ?? '';

/** Checks the token again, now against the request. `performCall` does the same for a run's streams. */
export const authorizeRequest: Interceptor = (next) => (request) => {
  const caller = present(request.contextValues.get(callerKey), 'caller');
  authorize(caller, request.method, request.stream ? undefined : request.message);
  return next(request);
};
