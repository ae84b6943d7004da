import type { Queryable } from './database.js';

/** Also removes the codes that were never used. */
export async function insertCode(database: Queryable, hash: string, lifetimeMs: number): Promise<void> {
  await database.query(
    `with swept as (delete from fenceline.sign_in_codes where expires_at < now())
     insert into fenceline.sign_in_codes values ($1, now() + $2::integer * interval '1 millisecond')`,
    [hash, lifetimeMs],
  );
}

/** Of any number of callers with one live code, exactly one gets true. */
export async function takeCode(database: Queryable, hash: string): Promise<boolean> {
  const rows = await database.query(
    'delete from fenceline.sign_in_codes where hash = $1 and expires_at > now() returning hash',
    [hash],
  );
  return rows.length > 0;
}
