import { ConnectError, createContextKey, type HandlerContext, type Interceptor } from '@connectrpc/connect';
import type { Credential } from '../auth/credential.js';
import { present } from '../loop/state.js';
import type { Load } from '../runtime/load.js';
import { authorize } from './access.js';

/** Set by the gate, before the request is read. */
export const callerKey = createContextKey<Credential | undefined>(undefined);

export const callerOf = (context: HandlerContext): Credential => present(context.values.get(callerKey), 'caller');

/** Checks the token against a unary request, as `performCall` does for a run's streams, and ends a stream with it. */
export const authorizeCall =
  (load: Load): Interceptor =>
  (next) =>
  (request) => {
    const { method, signal: over } = request;
    const caller = present(request.contextValues.get(callerKey), 'caller');
    authorize(caller, method, request.stream ? undefined : request.message);
    if (!request.stream) return next(request);
    if (over.aborted) throw ConnectError.from(over.reason);
    // A run's stream is counted where it joins the run.
    const weight = Number(method.methodKind === 'bidi_streaming');
    if (weight) load.admitStream(caller.tenant);
    const stream = new AbortController();
    caller.streams.add(stream);
    load.streams.add(caller.tenant, weight);
    over.addEventListener('abort', () => {
      caller.streams.delete(stream);
      load.streams.add(caller.tenant, -weight);
      stream.abort(over.reason);
    });
    return next({ ...request, signal: stream.signal });
  };
