import { LRUCache } from 'lru-cache';
import { ConfigError } from '#client';
import type { Model } from '../../models/model.js';

/** How long a change to a remote adapter, or to its registration, can go unnoticed. */
const REMOTE_TTL_MS = 2000;

type Load = () => Promise<Model>;

/** Built models. Callers who miss together share one load, and a failed load is not kept. */
export class ModelCache {
  private readonly models = new LRUCache<string, Model, Load>({
    max: 1024,
    ttl: REMOTE_TTL_MS,
    ignoreFetchAbort: true,
    async fetchMethod(_, previous, { context: load, options }) {
      const model = await load().catch((error) => {
        // Its own calls report a short outage better: a lookup, for one, asks again instead of paying twice.
        if (previous && error instanceof ConfigError && error.code === 'adapter_unavailable') return previous;
        throw error;
      });
      if (!model.info.remote) options.ttl = 0;
      return model;
    },
  });

  get(key: string, load: Load): Promise<Model> {
    return this.models.forceFetch(key, { context: load });
  }

  forget(key: string): void {
    this.models.delete(key);
  }
}
