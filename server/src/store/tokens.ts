import type { Scope } from '#proto';
import type { Queryable } from './database.js';

export interface TokenRow {
  readonly id: string;
  readonly position: string;
  readonly hash: string;
  readonly name: string;
  readonly tenant: string;
  readonly scope: Scope;
  readonly expiresAt: Date | null;
  readonly sessionKey: string | null;
  readonly sessionId: string;
  readonly canApprove: boolean;
  readonly createdAt: Date;
}

export type NewToken = Omit<TokenRow, 'position' | 'sessionKey' | 'createdAt'> & {
  /** The token whose revocation also revokes this one. */
  readonly maker?: string;
};

const COLUMNS = `id, position::text, hash, name, tenant, scope, expires_at as "expiresAt", session as "sessionKey",
  session_id as "sessionId", can_approve as "canApprove", created_at as "createdAt"`;

/** Returns nothing if the session or the maker that it names has gone. */
export async function insertToken(database: Queryable, token: NewToken): Promise<TokenRow | undefined> {
  const { id, hash, name, tenant, scope, expiresAt, sessionId, canApprove, maker = null } = token;
  const [row] = await database.query<TokenRow>(
    `with session as (select key from fenceline.sessions where tenant = $4 and id = $7 for key share),
       maker as (select id from fenceline.tokens where id = $9 for key share)
     insert into fenceline.tokens (id, hash, name, tenant, scope, expires_at, session_id, can_approve, session, maker)
     select $1, $2, $3, $4, $5, $6, $7, $8, (select key from session), $9
     where ($7 = '' or exists (select from session)) and ($9 is null or exists (select from maker))
     returning ${COLUMNS}`,
    [id, hash, name, tenant, scope, expiresAt, sessionId, canApprove, maker],
  );
  return row;
}

export const findTokens = (database: Queryable, hashes: readonly string[]): Promise<TokenRow[]> =>
  database.query(`select ${COLUMNS} from fenceline.tokens where hash = any ($1)`, [hashes]);

/** Those of `hashes` that no token has any more. */
export async function findRevoked(database: Queryable, hashes: readonly string[]): Promise<string[]> {
  const rows = await database.query<{ hash: string }>(
    'select hash from unnest($1::text[]) h(hash) where not exists (select from fenceline.tokens t where t.hash = h.hash)',
    [hashes],
  );
  return rows.map(({ hash }) => hash);
}

/** Oldest first. */
export const listTokens = (database: Queryable, after: string, limit: number): Promise<TokenRow[]> =>
  database.query(`select ${COLUMNS} from fenceline.tokens t where t.position > $1 order by t.position limit $2`, [
    after,
    limit,
  ]);

export async function deleteToken(database: Queryable, id: string): Promise<void> {
  await database.query('delete from fenceline.tokens where id = $1', [id]);
}

/** They stay for a day, so that a caller is told that its token expired, and an admin can see it. */
export async function deleteExpiredTokens(database: Queryable): Promise<void> {
  await database.query("delete from fenceline.tokens where expires_at < now() - interval '1 day'");
}

/** Empty for a session without a host agent, and nothing for no session. */
export async function findSessionAgent(database: Queryable, tenant: string, id: string): Promise<string | undefined> {
  const [row] = await database.query<{ agent: string }>(
    'select agent from fenceline.sessions where tenant = $1 and id = $2',
    [tenant, id],
  );
  return row?.agent;
}
