import type { ConnectRouter } from '@connectrpc/connect';
import {
  AgentService,
  ArtifactService,
  HostService,
  ModelContextService,
  ScheduleService,
  SessionService,
} from '#proto';
import type { Keyring } from '../auth/keyring.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Schedules } from '../schedules/schedules.js';
import { agentService } from './agent-service.js';
import { artifactService, modelContextService } from './artifact-services.js';
import { authorizeCall } from './auth.js';
import { translateErrors } from './errors.js';
import { gate, noteDecoded } from './gate.js';
import { hostService } from './host-service.js';
import { scheduleService } from './schedule-service.js';
import { sessionService } from './session-service.js';
import { addHealth } from './standard/health.js';
import { addReflection } from './standard/reflection.js';
import { tokenService } from './token-service.js';

/** Every service of a node, for a socket or for an in-process transport. */
export function routes(runtime: Runtime, keyring: Keyring, schedules: Schedules): (router: ConnectRouter) => void {
  const errors = translateErrors(runtime.node);
  const forCallers = { interceptors: [noteDecoded, errors, authorizeCall(runtime.node.load)] };
  return (router) => {
    router
      .service(AgentService, agentService(runtime), forCallers)
      .service(SessionService, sessionService(runtime), forCallers)
      .service(ArtifactService, artifactService(runtime), forCallers)
      .service(ScheduleService, scheduleService(schedules), forCallers)
      .service(HostService, { ...hostService(runtime), ...tokenService(runtime, keyring) }, forCallers)
      // It checks its own tokens, and stays open while the node drains.
      .service(ModelContextService, modelContextService(runtime), { interceptors: [noteDecoded, errors] });
    // Open to probes, like /readyz.
    addHealth(router, () => runtime.ready);
    addReflection(router, forCallers);
    router.handlers.push(...router.handlers.splice(0).map(gate(runtime, keyring)));
  };
}
