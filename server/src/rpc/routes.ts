import type { ConnectRouter, Interceptor } from '@connectrpc/connect';
import { AgentService, ArtifactService, HostService, ModelContextService, SessionService } from '#proto';
import type { Runtime } from '../runtime/runtime.js';
import { agentService } from './agent-service.js';
import { artifactService, modelContextService } from './artifact-services.js';
import { type Authenticate, bearerOf, callerKey } from './auth.js';
import { translateErrors } from './errors.js';
import { hostService } from './host-service.js';
import { sessionService } from './session-service.js';
import { addHealth } from './standard/health.js';
import { addReflection } from './standard/reflection.js';

/** Every service of a node, for a socket or for an in-process transport. */
export function routes(runtime: Runtime, authenticate: Authenticate): (router: ConnectRouter) => void {
  const errors = translateErrors(runtime.node.logger);
  const admit: Interceptor = (next) => async (request) => {
    request.contextValues.set(callerKey, await authenticate(bearerOf(request.header)));
    runtime.requireReady();
    return next(request);
  };
  const forCallers = { interceptors: [errors, admit] };
  return (router) => {
    router
      .service(AgentService, agentService(runtime), forCallers)
      .service(SessionService, sessionService(runtime), forCallers)
      .service(ArtifactService, artifactService(runtime), forCallers)
      .service(HostService, hostService(runtime), forCallers)
      // It checks its own tokens, and stays open while the node drains.
      .service(ModelContextService, modelContextService(runtime), { interceptors: [errors] });
    // Open to probes, like /readyz.
    addHealth(router, () => runtime.ready);
    addReflection(router, forCallers);
  };
}
