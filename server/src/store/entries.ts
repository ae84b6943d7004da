import { fromBinary } from '@bufbuild/protobuf';
import { type Entry, EntrySchema } from '#log';
import type { Queryable } from './database.js';

export interface SessionRow {
  /** Differs between a deleted session and a later one with the same id. */
  readonly key: string;
  readonly format: number;
  readonly head: number;
  readonly base: number;
  readonly owner: string | null;
  readonly wakeAtMs: number | null;
}

export interface StoredEntry {
  readonly seq: number;
  readonly entry: Entry;
}

export async function findSession(database: Queryable, tenant: string, id: string): Promise<SessionRow | undefined> {
  const [row] = await database.query<SessionRow>(
    `select key, format, head, base, owner, round(extract(epoch from wake_at) * 1000)::float8 as "wakeAtMs"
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
}

const PAGE_ENTRIES = 256;
const PAGE_BYTES = 2 * 1024 * 1024;

/** The first page of a range, bounded in count and bytes. A fork's early entries come from its ancestors. */
export async function readEntries(database: Queryable, key: string, range: EntryRange): Promise<StoredEntry[]> {
  const { newestFirst } = range;
  const first = newestFirst ? Math.max(range.first, range.last - PAGE_ENTRIES + 1) : range.first;
  const last = Math.min(range.last, first + PAGE_ENTRIES - 1);
  const order = newestFirst ? 'seq desc' : 'seq';
  const rows = await database.query<{ seq: number; body: Uint8Array }>(
    `with recursive lineage as (
       select key, parent, parent_head, $3::integer as last from fenceline.sessions where key = $1
       union all
       select s.key, s.parent, s.parent_head, least(l.last, l.parent_head)
       from lineage l join fenceline.sessions s on s.key = l.parent where l.parent_head >= $2
     ), page as (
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
