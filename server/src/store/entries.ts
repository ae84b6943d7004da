import { fromBinary } from '@bufbuild/protobuf';
import { type Entry, EntrySchema } from '#log';
import type { Queryable } from './database.js';

export interface SessionRow {
  /** Differs between a deleted session and a later one with the same id. */
  readonly key: string;
  readonly format: number;
  readonly head: number;
  readonly base: number;
  readonly turns: number;
  readonly activeTurn: number | null;
  readonly owner: string | null;
  readonly wakeAtMs: number | null;
}

export interface StoredEntry {
  readonly seq: number;
  readonly entry: Entry;
}

export async function findSession(database: Queryable, tenant: string, id: string): Promise<SessionRow | undefined> {
  const [row] = await database.query<SessionRow>(
    `select key, format, head, base, turns, active_turn as "activeTurn", owner,
       round(extract(epoch from wake_at) * 1000)::float8 as "wakeAtMs"
     from fenceline.sessions where tenant = $1 and id = $2`,
    [tenant, id],
  );
  return row;
}

/** The head of each of these sessions that still exists. */
export async function readHeads(database: Queryable, keys: readonly string[]): Promise<Map<string, number>> {
  const rows = await database.query<{ key: string; head: number }>(
    'select key, head from fenceline.sessions where key = any ($1::uuid[])',
    [keys],
  );
  return new Map(rows.map(({ key, head }) => [key, head]));
}

export interface EntryRange {
  /** Both ends are included. */
  readonly first: number;
  readonly last: number;
  readonly newestFirst?: boolean;
  /** For a reader that will stop early: about how many entries it needs. */
  readonly wanted?: number;
}

/** SQL for a session and the ancestors that hold its entries in a range, each with the last entry that counts. */
export const lineage = (key: string, first = '1', last = '2147483647'): string =>
  `lineage as (
     select key, parent, parent_head, ${last}::integer as last from fenceline.sessions where key = ${key}
     union all
     select s.key, s.parent, s.parent_head, least(l.last, l.parent_head)
     from lineage l join fenceline.sessions s on s.key = l.parent where l.parent_head >= ${first}
   )`;

const PAGE_ENTRIES = 256;
const PAGE_BYTES = 2 * 1024 * 1024;

/** The first page of a range, bounded in count and bytes. A fork's early entries come from its ancestors. */
export async function readEntries(database: Queryable, key: string, range: EntryRange): Promise<StoredEntry[]> {
  const { newestFirst, wanted = PAGE_ENTRIES } = range;
  const size = Math.min(wanted, PAGE_ENTRIES);
  const first = newestFirst ? Math.max(range.first, range.last - size + 1) : range.first;
  const last = Math.min(range.last, first + size - 1);
  const order = newestFirst ? 'seq desc' : 'seq';
  const rows = await database.query<{ seq: number; body: Uint8Array }>(
    `with recursive ${lineage('$1', '$2', '$3')}, page as (
       select e.seq, e.body, sum(octet_length(e.body)) over (order by ${order}) - octet_length(e.body) as before
       from lineage l, lateral (
         select seq, body from fenceline.entries where session = l.key and seq between $2 and l.last offset 0
       ) e
     )
     select seq, body from page where before < ${PAGE_BYTES} order by ${order}`,
    [key, first, last],
  );
  return rows.map(({ seq, body }) => ({ seq, entry: fromBinary(EntrySchema, body) }));
}

/** Every entry of a range, a page at a time. Ends early if the session is deleted. */
export async function* scanEntries(database: Queryable, key: string, range: EntryRange): AsyncGenerator<StoredEntry> {
  let rest = range;
  while (rest.first <= rest.last) {
    const page = await readEntries(database, key, rest);
    const end = page.at(-1);
    if (!end) return;
    yield* page;
    rest = range.newestFirst ? { ...rest, last: end.seq - 1 } : { ...rest, first: end.seq + 1 };
  }
}

export interface TurnEnd {
  readonly turn: number;
  readonly seq: number;
}

/** The latest turn, up to `turn`, that has ended, and the entry that ends it. */
export async function findTurnEnd(database: Queryable, row: SessionRow, turn: number): Promise<TurnEnd | undefined> {
  // `seq + 0` keeps the planner on the index of turn ends, even for a session it has no statistics of.
  const [end] = await database.query<TurnEnd>(
    `with recursive search as (
       select $1::uuid as key, $2::integer as last, null::integer as turn, null::integer as seq
       union all
       select s.parent, least(q.last, s.parent_head), e.ends_turn, e.seq
       from search q join fenceline.sessions s on s.key = q.key left join lateral (
         select ends_turn, seq from fenceline.entries
         where session = q.key and ends_turn <= $3 and seq + 0 <= q.last order by ends_turn desc limit 1
       ) e on true
       where q.seq is null
     )
     select turn, seq from search where seq is not null`,
    [row.key, row.head, Math.min(turn, row.turns)],
  );
  return end;
}
