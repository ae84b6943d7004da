import type { ServiceImpl } from '@connectrpc/connect';
import type { HostService } from '#proto';
import { listAgents } from '../runtime/catalog/list-agents.js';
import { listModels } from '../runtime/catalog/list-models.js';
import type { Runtime } from '../runtime/runtime.js';
import { callerOf } from './auth.js';

export const hostService = ({ node: { catalog } }: Runtime): Partial<ServiceImpl<typeof HostService>> => ({
  listModels: (request, context) => listModels(catalog, callerOf(context).tenant, request),
  listAgents: (request) => listAgents(catalog, request),
  registerAdapter: async (request, context) => ({ info: await catalog.register(callerOf(context).tenant, request) }),
  async unregisterAdapter({ name }, context) {
    await catalog.unregister(callerOf(context).tenant, name);
    return {};
  },
});
