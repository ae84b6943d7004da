import { fromBinary } from '@bufbuild/protobuf';
import { type Run, RunSchema, RunState, type WaitReason } from '#proto';
import type { Queryable } from './database.js';

export interface RunRow {
  readonly sessionKey: string;
  /** As of its last change of state. */
  readonly run: Run;
  readonly firstSeq: number;
  /** Set once it has finished. */
  readonly lastSeq: number | null;
  readonly position: string;
}

type RawRow = Omit<RunRow, 'run'> & { readonly summary: Uint8Array };

const COLUMNS = `r.session as "sessionKey", r.first_seq as "firstSeq", r.last_seq as "lastSeq", r.summary,
  r.position::text as position`;

const decode = ({ summary, ...row }: RawRow): RunRow => ({ ...row, run: fromBinary(RunSchema, summary) });

export async function findRun(
  database: Queryable,
  tenant: string,
  sessionId: string,
  turn: number,
): Promise<RunRow | undefined> {
  const [row] = await database.query<RawRow>(
    `select ${COLUMNS} from fenceline.sessions s join fenceline.runs r on r.session = s.key
     where s.tenant = $1 and s.id = $2 and r.turn = $3`,
    [tenant, sessionId, turn],
  );
  return row && decode(row);
}

export async function findRequest(
  database: Queryable,
  sessionKey: string,
  requestKey: string,
): Promise<{ turn: number; digest: string } | undefined> {
  const [row] = await database.query<{ turn: number; digest: string }>(
    'select turn, request_digest as digest from fenceline.runs where session = $1 and request_key = $2',
    [sessionKey, requestKey],
  );
  return row;
}

export interface RunFilter {
  readonly tenant: string;
  readonly sessionId?: string;
  readonly state?: RunState;
  readonly waitingFor?: WaitReason;
  /** A `position` from the previous page. */
  readonly before?: string;
  readonly limit: number;
}

/** Newest first. */
export async function listRuns(database: Queryable, filter: RunFilter): Promise<RunRow[]> {
  const { tenant, sessionId, waitingFor, before, limit } = filter;
  const state = filter.state ?? (waitingFor && RunState.WAITING);
  const rows = await database.query<RawRow>(
    `select ${COLUMNS} from fenceline.runs r
     where r.tenant = $1
       and ($2::text is null or r.session = (select key from fenceline.sessions where tenant = $1 and id = $2))
       and ($3::smallint is null or r.state = $3)
       and ($4::smallint is null or r.waiting_for = $4)
       and ($5::bigint is null or r.position < $5)
     order by r.position desc limit $6`,
    [tenant, sessionId ?? null, state ?? null, waitingFor ?? null, before ?? null, limit],
  );
  return rows.map(decode);
}
