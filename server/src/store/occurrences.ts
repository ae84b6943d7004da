import type { OccurrenceOutcome } from '#proto';
import type { Queryable } from './database.js';

export interface OccurrenceRow {
  readonly dueAt: Date;
  readonly outcome: OccurrenceOutcome;
  readonly runId?: string;
  readonly detail?: string;
  readonly requestKey?: string | null;
}

export interface Recording {
  readonly scheduleKey: string;
  readonly occurrences: readonly OccurrenceRow[];
  /** The guard of a timed occurrence, and where the schedule moves to. A trigger has neither. */
  readonly advance?: { readonly fromRevision: string; readonly nextAt?: Date };
  /** The session that was started. */
  readonly sessionKey?: string;
  /** How many occurrences the history keeps. */
  readonly keep: number;
}

const COLUMNS = `due_at as "dueAt", outcome, run_id as "runId", detail, request_key as "requestKey",
  o.position::text as position`;

/** False, with nothing written, if the schedule has gone or has changed since `fromRevision`. */
export async function recordOccurrences(database: Queryable, recording: Recording): Promise<boolean> {
  const { scheduleKey, occurrences, advance, sessionKey, keep } = recording;
  const rows = await database.query(
    `with moved as (
       update fenceline.schedules s
       set revision = revision + 1, recorded = recorded + json_array_length($2::text::json),
         next_at = case when $3::bigint is null then next_at else $4::timestamptz end,
         sessions = array(select key from fenceline.sessions r where r.key = any (s.sessions) and r.active_turn = 1)
           || $5::uuid[]
       where key = $1 and ($3::bigint is null or revision = $3)
       returning key, recorded
     ), trimmed as (
       delete from fenceline.occurrences where schedule = $1 and position <= (select recorded - $6::bigint from moved)
     )
     insert into fenceline.occurrences (schedule, position, due_at, outcome, run_id, detail, request_key)
     select key, recorded - json_array_length($2::text::json) + n, (o->>'dueAt')::timestamptz,
       (o->>'outcome')::smallint, coalesce(o->>'runId', ''), coalesce(o->>'detail', ''), o->>'requestKey'
     from moved, json_array_elements($2::text::json) with ordinality as given (o, n)
     returning 1`,
    [
      scheduleKey,
      JSON.stringify(occurrences),
      advance?.fromRevision ?? null,
      advance?.nextAt ?? null,
      sessionKey ? [sessionKey] : [],
      keep,
    ],
  );
  return rows.length > 0;
}

export async function findTriggered(
  database: Queryable,
  scheduleKey: string,
  requestKey: string,
): Promise<OccurrenceRow | undefined> {
  const sql = `select ${COLUMNS} from fenceline.occurrences o where schedule = $1 and request_key = $2`;
  return (await database.query<OccurrenceRow>(sql, [scheduleKey, requestKey]))[0];
}

/** Locks the schedule first, so that the answer holds until the transaction ends. */
export async function isNewTrigger(transaction: Queryable, scheduleKey: string, requestKey: string): Promise<boolean> {
  await transaction.query('select from fenceline.schedules where key = $1 for update', [scheduleKey]);
  return !(await findTriggered(transaction, scheduleKey, requestKey));
}

/** Newest first. */
export function listOccurrences(
  database: Queryable,
  scheduleKey: string,
  before: string | undefined,
  limit: number,
): Promise<(OccurrenceRow & { readonly position: string })[]> {
  return database.query(
    `select ${COLUMNS} from fenceline.occurrences o
     where schedule = $1 and ($2::bigint is null or o.position < $2) order by o.position desc limit $3`,
    [scheduleKey, before ?? null, limit],
  );
}
