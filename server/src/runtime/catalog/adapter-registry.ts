import { ConfigError } from '#client';
import { quote } from '../../errors.js';
import type { Model } from '../../models/model.js';
import type { RemoteOptions } from '../../models/remote/index.js';
import { NAME } from '../../names.js';
import { deleteAdapter, listAdapterNames, putAdapter, readAdapter } from '../../store/adapters.js';
import { type Database, untilAvailable } from '../../store/database.js';
import { Sealer } from './sealer.js';

const connect = async (options: RemoteOptions): Promise<Model> =>
  (await import('../../models/remote/index.js')).remote(options);

/** The remote adapters that admins have registered, per tenant, for all nodes that share `secret`. */
export class AdapterRegistry {
  private readonly sealer: Sealer;

  constructor(
    private readonly database: Database,
    secret: string,
  ) {
    this.sealer = new Sealer(secret);
  }

  /** Stores nothing unless the adapter answers. */
  async put(tenant: string, name: string, { url, token }: RemoteOptions): Promise<Model> {
    const model = await connect({ url, token });
    await putAdapter(this.database, tenant, name, { url, sealedToken: this.sealer.seal(token, [tenant, name, url]) });
    return model;
  }

  async find(tenant: string, name: string): Promise<Model | undefined> {
    const { database } = this;
    const row = NAME.test(name) && (await untilAvailable(database, () => readAdapter(database, tenant, name)));
    if (!row) return undefined;
    const token = this.sealer.open(row.sealedToken, [tenant, name, row.url]);
    if (token) return connect({ url: row.url, token });
    const advice = 'Give every node the same FENCELINE_SECRET, and register the adapter again';
    throw new ConfigError('adapter_unavailable', `This node cannot decrypt the token of ${quote(name)}. ${advice}`);
  }

  names(tenant: string): Promise<string[]> {
    return listAdapterNames(this.database, tenant);
  }

  async delete(tenant: string, name: string): Promise<void> {
    if (NAME.test(name)) await deleteAdapter(this.database, tenant, name);
  }
}
