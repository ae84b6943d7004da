import { type Append, appendWithin, LOG_FORMAT } from './append.js';
import type { Database, Queryable } from './database.js';

export interface SessionSummary {
  readonly id: string;
  readonly position: string;
  readonly agent: string;
  readonly turns: number;
  readonly activeTurn: number | null;
  readonly metadata: Record<string, string>;
  readonly createdAt: Date;
  readonly updatedAt: Date;
}

const COLUMNS = `id, s.position::text as position, agent, turns, active_turn as "activeTurn", metadata, created_at as "createdAt",
  updated_at as "updatedAt"`;

export async function summarizeSession(database: Queryable, key: string): Promise<SessionSummary | undefined> {
  const [row] = await database.query<SessionSummary>(`select ${COLUMNS} from fenceline.sessions s where key = $1`, [
    key,
  ]);
  return row;
}

export interface SessionFilter {
  readonly tenant: string;
  readonly metadata: Readonly<Record<string, string>>;
  /** A `position` from the previous page. */
  readonly before?: string;
  readonly limit: number;
}

/** Newest first. */
export function findSessions(database: Queryable, filter: SessionFilter): Promise<SessionSummary[]> {
  return database.query<SessionSummary>(
    `select ${COLUMNS} from fenceline.sessions s
     where tenant = $1
       and ($2::text = '{}' or (metadata <> '{}' and metadata @> $2::text::jsonb))
       and ($3::bigint is null or s.position < $3)
     order by s.position desc limit $4`,
    [filter.tenant, JSON.stringify(filter.metadata), filter.before ?? null, filter.limit],
  );
}

/** Makes a session whose entries up to `first.head` are its parent's. False if the id is taken or the parent is gone. */
export function insertFork(database: Database, parentKey: string, first: Append): Promise<boolean> {
  const { key, id, head, epoch, entry, agent, turns, metadata } = first;
  return database.transaction(async (transaction) => {
    // The lock makes a deletion of the parent wait until it can see this fork.
    const inserted = await transaction.query(
      `insert into fenceline.sessions
         (key, tenant, id, format, head, epoch, base, parent, parent_head, agent, turns, metadata)
       select $2, tenant, $3, ${LOG_FORMAT}, $4, $5, $6, key, $4, $7, $8, $9::text::jsonb
       from fenceline.sessions where key = $1 for key share
       on conflict do nothing returning key`,
      [parentKey, key, id, head, epoch, entry.base, agent, turns, JSON.stringify(metadata ?? {})],
    );
    return inserted.length > 0 && appendWithin(transaction, first);
  });
}
