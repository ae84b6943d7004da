/** What happens to a call before its body is read, so that a stranger cannot make a node hold one. */
import type { DescMethod } from '@bufbuild/protobuf';
import { createContextValues } from '@connectrpc/connect';
import type { UniversalHandler, UniversalServerRequest, UniversalServerResponse } from '@connectrpc/connect/protocol';
import { ModelContextService } from '#proto';
import { accessOf, authorize } from '../auth/access.js';
import type { Credential } from '../auth/credential.js';
import type { Keyring } from '../auth/keyring.js';
import { checkGrant } from '../runtime/remote-context.js';
import type { Runtime } from '../runtime/runtime.js';
import { bearerOf, callerKey } from './auth.js';
import { refusalOf, refuse } from './errors.js';

export function gate(runtime: Runtime, keyring: Keyring): (handler: UniversalHandler) => UniversalHandler {
  async function admit(method: DescMethod, request: UniversalServerRequest): Promise<UniversalServerRequest> {
    const access = accessOf(method);
    if (access === 'anyone') return request;
    const token = bearerOf(request.header);
    if (access === 'adapter') {
      // Only a Put is large enough to be worth a second look at the log. A node that drains still answers.
      await checkGrant(runtime.drivers, token, method === ModelContextService.method.put);
      return request;
    }
    const caller = await keyring.authenticate(token);
    authorize(caller, method);
    runtime.requireReady();
    const signal = method.methodKind === 'unary' ? request.signal : whileValid(caller, request.signal);
    return { ...request, signal, contextValues: createContextValues().set(callerKey, caller) };
  }

  return (handler) => {
    async function gated(request: UniversalServerRequest): Promise<UniversalServerResponse> {
      try {
        return await handler(await admit(handler.method, request));
      } catch (error) {
        return refuse(handler, request, refusalOf(error, runtime.node.logger));
      }
    }
    return Object.assign(gated, handler);
  };
}

/** Fires when the call is over, or its token is. */
function whileValid({ streams }: Credential, over: AbortSignal): AbortSignal {
  if (over.aborted) return over;
  const stream = new AbortController();
  streams.add(stream);
  over.addEventListener('abort', () => {
    streams.delete(stream);
    stream.abort(over.reason);
  });
  return stream.signal;
}
