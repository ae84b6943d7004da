/** Everything that removes content. */
import { fromBinary, toBinary } from '@bufbuild/protobuf';
import { EntrySchema } from '#log';
import type { Database, Queryable } from './database.js';

/**
 * Removes a session, its runs and the artifacts that only it used. With `idleMs`, it spares a
 * session that has been written to since. Resolves to whether anything was removed.
 */
export function removeSession(database: Database, tenant: string, id: string, idleMs?: number): Promise<boolean> {
  return database.transaction(async (transaction) => {
    // Two removals in one family would each rewire links that the other has read.
    await transaction.query("select pg_advisory_xact_lock(hashtext('fenceline.remove'), hashtext($1))", [tenant]);
    const key = await lockWithForks(transaction, tenant, id, idleMs);
    if (!key) return false;
    await bequeath(transaction, key);
    const hashes = await releaseArtifacts(transaction, key);
    await transaction.query(
      `with entries as (delete from fenceline.entries where session = $1),
         runs as (delete from fenceline.runs where session = $1)
       delete from fenceline.sessions where key = $1`,
      [key],
    );
    await removeUnused(transaction, tenant, hashes);
    return true;
  });
}

/** Locks in the order that shared commits do. */
async function lockWithForks(
  transaction: Queryable,
  tenant: string,
  id: string,
  idleMs?: number,
): Promise<string | undefined> {
  const rows = await transaction.query<{ key: string; id: string; due: boolean }>(
    `with target as (select key from fenceline.sessions where tenant = $1 and id = $2)
     select key, id, ($3::float8 is null or (${idleFor('$3')})) as due from fenceline.sessions
     where key = (select key from target) or parent = (select key from target)
     order by id collate "C" for update`,
    [tenant, id, idleMs ?? null],
  );
  return rows.find((row) => row.id === id && row.due)?.key;
}

/**
 * The fork that shares the most takes over the shared entries, and the other forks become its forks.
 * So however many there are, no entry is stored twice.
 */
async function bequeath(transaction: Queryable, key: string): Promise<void> {
  const [heir] = await transaction.query<{ key: string; shared: number }>(
    'select key, parent_head as shared from fenceline.sessions where parent = $1 order by parent_head desc limit 1',
    [key],
  );
  if (!heir) return;
  await blankQueuedRuns(transaction, key, heir.shared);
  await transaction.query(
    `with entries as (
       update fenceline.entries set session = $2 where session = $1 and seq <= $3
     ), uses as (
       insert into fenceline.artifact_uses (session, seq, tenant, sha256)
       select $2, seq, tenant, sha256 from fenceline.artifact_uses where session = $1 and seq <= $3
       on conflict on constraint artifact_uses_pkey do update set seq = excluded.seq
     ), siblings as (
       update fenceline.sessions set parent = $2 where parent = $1 and key <> $2
     )
     update fenceline.sessions heir set parent = gone.parent, parent_head = least(heir.parent_head, gone.parent_head)
     from fenceline.sessions gone where heir.key = $2 and gone.key = $1`,
    [key, heir.key, heir.shared],
  );
}

/** A queued run's input is logged ahead of its turn, so the shared entries can hold words that no fork shares. */
async function blankQueuedRuns(transaction: Queryable, key: string, last: number): Promise<void> {
  const queued = await transaction.query<{ seq: number }>(
    `select distinct first_seq as seq from (
       select first_seq, max(coalesce(last_seq, $2))
         over (order by turn rows between unbounded preceding and 1 preceding) as busy_until
       from fenceline.runs where session = $1
     ) r where first_seq <= least(busy_until, $2) and busy_until is not null`,
    [key, last],
  );
  const where = 'where session = $1 and seq = $2';
  for (const { seq } of queued) {
    const [row] = await transaction.query<{ body: Uint8Array }>(`select body from fenceline.entries ${where}`, [
      key,
      seq,
    ]);
    const entry = fromBinary(EntrySchema, row?.body ?? new Uint8Array());
    for (const { kind } of entry.records) {
      if (kind.case === 'runQueued') kind.value = { ...kind.value, input: [], pin: undefined };
    }
    await transaction.query(`update fenceline.entries set body = $3 ${where}`, [
      key,
      seq,
      toBinary(EntrySchema, entry),
    ]);
  }
}

/** Locks the session's artifacts. One that was put after its last write is held for somebody else. */
async function releaseArtifacts(transaction: Queryable, key: string): Promise<string[]> {
  const used = 'u.session = $1 and a.tenant = u.tenant and a.sha256 = u.sha256';
  const rows = await transaction.query<{ sha256: string }>(
    `select a.sha256 from fenceline.artifacts a, fenceline.artifact_uses u where ${used} order by 1 for update of a`,
    [key],
  );
  await transaction.query(
    `update fenceline.artifacts a set put_at = null from fenceline.artifact_uses u, fenceline.sessions s
     where ${used} and s.key = $1 and a.put_at <= s.updated_at`,
    [key],
  );
  return rows.map(({ sha256 }) => sha256);
}

/** The artifacts must be locked by an earlier statement, so that this one sees every use. */
async function removeUnused(transaction: Queryable, tenant: string, hashes: readonly string[]): Promise<void> {
  await transaction.query(
    `delete from fenceline.artifacts a where tenant = $1 and sha256 = any ($2) and put_at is null
     and not exists (select from fenceline.artifact_uses u where u.tenant = a.tenant and u.sha256 = a.sha256)`,
    [tenant, hashes],
  );
}

/** Ends up to `limit` holds older than `holdMs`, removes what no session uses, and says how many ended. */
export function expireArtifacts(database: Database, holdMs: number, limit: number): Promise<number> {
  return database.transaction(async (transaction) => {
    const groups = await transaction.query<{ tenant: string; hashes: string[] }>(
      `with due as (
         select tenant, sha256 from fenceline.artifacts where put_at < now() - $1::float8 * interval '1 ms'
         limit $2 for update skip locked
       ), released as (
         update fenceline.artifacts a set put_at = null from due where a.tenant = due.tenant and a.sha256 = due.sha256
       )
       select tenant, array_agg(sha256) as hashes from due group by tenant`,
      [holdMs, limit],
    );
    for (const { tenant, hashes } of groups) await removeUnused(transaction, tenant, hashes);
    return groups.reduce((sum, { hashes }) => sum + hashes.length, 0);
  });
}

/** It scans the table: an index on `updated_at` would cost every step of every run. */
export function findIdleSessions(
  database: Queryable,
  idleMs: number,
  limit: number,
): Promise<{ tenant: string; id: string }[]> {
  return database.query(`select tenant, id from fenceline.sessions where ${idleFor('$1')} limit $2`, [idleMs, limit]);
}

const idleFor = (ms: string): string => `active_turn is null and updated_at < now() - ${ms}::float8 * interval '1 ms'`;
