/** What happens to a call before its body is read, so that a stranger cannot make a node hold one. */
import type { DescMethod } from '@bufbuild/protobuf';
import { createContextKey, createContextValues, type Interceptor } from '@connectrpc/connect';
import {
  assertByteStreamRequest,
  createAsyncIterable,
  type UniversalHandler,
  type UniversalServerRequest,
  type UniversalServerResponse,
} from '@connectrpc/connect/protocol';
import { ModelContextService } from '#proto';
import type { Credential } from '../auth/credential.js';
import type { Keyring } from '../auth/keyring.js';
import { bearerOf } from '../auth/secrets.js';
import { checkGrant } from '../runtime/effects/remote-context.js';
import type { Runtime } from '../runtime/runtime.js';
import { accessOf, authorize } from './access.js';
import { callerKey } from './auth.js';
import { refusalOf, refuse } from './errors.js';
import { Intake } from './intake/intake.js';

/** All that is read from a caller whose token has not been checked. */
const STRANGER_BYTES = 16 * 1024;

const intakeKey = createContextKey<Intake | undefined>(undefined);

/** A unary request that never gets here may have been one that Connect could not decode. */
export const noteDecoded: Interceptor = (next) => (request) => {
  request.contextValues.get(intakeKey)?.decoded();
  return next(request);
};

export function gate(runtime: Runtime, keyring: Keyring): (handler: UniversalHandler) => UniversalHandler {
  const { node, drivers } = runtime;

  async function admit(method: DescMethod, header: Headers): Promise<{ caller?: Credential; maxBytes: number }> {
    const access = accessOf(method);
    if (access === 'anyone') return { maxBytes: STRANGER_BYTES };
    const token = bearerOf(header.get('authorization'));
    if (access === 'adapter') {
      // Only a Put is large enough to be worth a second look at the log. A node that drains still answers.
      const large = method === ModelContextService.method.put;
      await checkGrant(drivers, token, large);
      return { maxBytes: large ? node.limits.requestBytes : STRANGER_BYTES };
    }
    const caller = await keyring.authenticate(token);
    authorize(caller, method);
    runtime.requireReady();
    return { caller, maxBytes: node.limits.requestBytes };
  }

  async function serve(handler: UniversalHandler, request: UniversalServerRequest): Promise<UniversalServerResponse> {
    assertByteStreamRequest(request);
    const { method } = handler;
    const { caller, maxBytes } = await admit(method, request.header);
    const intake = new Intake(node, method, request.header, maxBytes);
    const contextValues = createContextValues().set(callerKey, caller).set(intakeKey, intake);
    try {
      const response = await handler({ ...request, contextValues, body: intake.read(request.body) });
      const defect = method.methodKind === 'unary' ? intake.defect : undefined;
      if (defect) throw defect;
      return response;
    } finally {
      if (method.methodKind !== 'bidi_streaming' || request.signal.aborted) intake.release();
      else request.signal.addEventListener('abort', () => intake.release());
    }
  }

  return (handler) => {
    function gated(sent: UniversalServerRequest): Promise<UniversalServerResponse> {
      const request = sent.method === 'GET' && handler.allowedMethods.includes('GET') ? asPost(sent) : sent;
      return serve(handler, request).catch((error) => refuse(handler, request, refusalOf(error, node)));
    }
    return Object.assign(gated, handler);
  };
}

/** Moves a GET's message from its query to its body, where it meets the same checks as any other. */
function asPost(request: UniversalServerRequest): UniversalServerRequest {
  const { header } = request;
  const query = new URL(request.url).searchParams;
  const word = (name: string): string | undefined => query.get(name)?.match(/^\w+$/)?.[0];
  header.set('content-type', `application/${word('encoding')}`);
  header.set('content-encoding', word('compression') ?? 'identity');
  const message = Buffer.from(query.get('message') ?? '', query.get('base64') === '1' ? 'base64url' : 'utf8');
  return { ...request, method: 'POST', body: createAsyncIterable([message]) };
}
