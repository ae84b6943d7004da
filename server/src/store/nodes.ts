import { LOG_FORMAT } from './append.js';
import type { Queryable } from './database.js';

/** Extends a node's lease on the database's clock, and counts the other live nodes. */
export async function renewLease(
  database: Queryable,
  nodeId: string,
  leaseMs: number,
  agents: readonly string[],
): Promise<number> {
  // Postgres goes on waiting for a lock after its client has given up, so retries would use up its connections.
  const [row] = await database.query<{ peers: number }>(
    `insert into fenceline.nodes (id, expires_at, agents)
     select $1, now() + $2 * interval '1 ms', $3 from set_config('lock_timeout', '1s', true)
     on conflict on constraint nodes_pkey do update set expires_at = excluded.expires_at, agents = excluded.agents
     returning (select count(*) from fenceline.nodes where id <> $1 and expires_at > now())::integer as peers`,
    [nodeId, leaseMs, agents],
  );
  return row?.peers ?? 0;
}

export async function liveNodeHasAgent(database: Queryable, agent: string): Promise<boolean> {
  const sql = 'select 1 from fenceline.nodes where expires_at > now() and $1 = any (agents) limit 1';
  return (await database.query(sql, [agent])).length > 0;
}

export async function endLease(database: Queryable, nodeId: string): Promise<void> {
  await database.query('update fenceline.nodes set expires_at = now() where id = $1', [nodeId]);
}

/** Only for a database that no other process can have open. */
export async function endAllLeases(database: Queryable): Promise<void> {
  await database.query("update fenceline.nodes set expires_at = now() - interval '1 ms'");
}

/** A node can take a session just before its first renewal, and die. Only a lease that runs out frees that session. */
export async function leaseUnknownOwners(database: Queryable, leaseMs: number): Promise<void> {
  await database.query(
    `insert into fenceline.nodes (id, expires_at)
     select distinct owner, now() + $1 * interval '1 ms' from fenceline.sessions where owner is not null
     on conflict do nothing`,
    [leaseMs],
  );
}

export async function forgetDeadNodes(database: Queryable): Promise<void> {
  await database.query(
    `delete from fenceline.nodes n where expires_at < now() - interval '1 hour'
     and not exists (select from fenceline.sessions where owner = n.id)`,
  );
}

export interface DueSession {
  readonly tenant: string;
  readonly id: string;
  readonly key: string;
  /** The node that it is to be taken from. */
  readonly owner: string | null;
}

/**
 * Unowned sessions whose time has come and, if `takeOver`, the sessions of nodes whose lease ran out. Those of an
 * agent that is not among `agents` are left to a node that has it.
 */
export function findDueSessions(
  database: Queryable,
  nowMs: number,
  takeOver: boolean,
  limit: number,
  agents: readonly string[],
): Promise<DueSession[]> {
  const runnable = `format <= ${LOG_FORMAT} and agent <> all (array(
    select unnest(agents) from fenceline.nodes where expires_at > now() except select unnest($4::text[])))`;
  return database.query<DueSession>(
    `(select tenant, id, key, owner from fenceline.sessions
      where wake_at <= $1 and ${runnable} order by wake_at limit $3)
     union all
     (select s.tenant, s.id, s.key, s.owner from fenceline.nodes n, lateral (
        select * from fenceline.sessions where owner = n.id and ${runnable} limit $3) s
      where $2 and n.expires_at < now() limit $3)`,
    [new Date(nowMs), takeOver, limit, agents],
  );
}

export function findOwnedSessions(database: Queryable, nodeId: string): Promise<DueSession[]> {
  return database.query<DueSession>('select tenant, id, key, owner from fenceline.sessions where owner = $1', [nodeId]);
}

/** Sends notifications in order. Each payload must be under 8,000 bytes. */
export async function notify(
  database: Queryable,
  messages: readonly { channel: string; payload: string }[],
): Promise<void> {
  await database.query(
    'select pg_notify(channel, payload) from unnest($1::text[], $2::text[]) as m(channel, payload)',
    [messages.map(({ channel }) => channel), messages.map(({ payload }) => payload)],
  );
}
