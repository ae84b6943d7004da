import type { Queryable } from './database.js';

export interface AdapterRow {
  readonly url: string;
  readonly sealedToken: Uint8Array;
}

export async function putAdapter(database: Queryable, tenant: string, name: string, row: AdapterRow): Promise<void> {
  await database.query(
    `insert into fenceline.adapters (tenant, name, url, sealed_token) values ($1, $2, $3, $4)
     on conflict on constraint adapters_pkey do update set url = excluded.url, sealed_token = excluded.sealed_token`,
    [tenant, name, row.url, row.sealedToken],
  );
}

export async function readAdapter(database: Queryable, tenant: string, name: string): Promise<AdapterRow | undefined> {
  const [row] = await database.query<AdapterRow>(
    'select url, sealed_token as "sealedToken" from fenceline.adapters where tenant = $1 and name = $2',
    [tenant, name],
  );
  return row;
}

export async function listAdapterNames(database: Queryable, tenant: string): Promise<string[]> {
  const rows = await database.query<{ name: string }>('select name from fenceline.adapters where tenant = $1', [
    tenant,
  ]);
  return rows.map(({ name }) => name);
}

export async function deleteAdapter(database: Queryable, tenant: string, name: string): Promise<void> {
  await database.query('delete from fenceline.adapters where tenant = $1 and name = $2', [tenant, name]);
}
