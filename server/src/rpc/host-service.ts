import type { ServiceImpl } from '@connectrpc/connect';
import type { HostService } from '#proto';
import type { Runtime } from '../runtime/runtime.js';
import { callerOf } from './auth.js';

export const hostService = ({ node: { catalog } }: Runtime): Partial<ServiceImpl<typeof HostService>> => ({
  async listModels(_, context) {
    const { tenant } = callerOf(context);
    const named = async (name: string) => ({
      name,
      info: (await catalog.model(tenant, name).catch(() => undefined))?.info,
    });
    const { providers, defaultModel } = catalog;
    return { models: await Promise.all(catalog.modelNames.sort().map(named)), providers, defaultModel };
  },
});
