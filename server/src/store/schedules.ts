import type { Queryable } from './database.js';

export interface ScheduleDefinition {
  readonly tenant: string;
  readonly name: string;
  readonly agent: string;
  readonly cron: string;
  readonly timezone: string;
  readonly input: string;
  readonly paused: boolean;
}

/** `nextAt` is the first occurrence from now, whether or not it is paused. */
export type PlannedSchedule = ScheduleDefinition & { readonly nextAt: Date };

export interface ScheduleRow extends ScheduleDefinition {
  readonly key: string;
  readonly configured: boolean;
  readonly revision: string;
}

export interface DueSchedule extends ScheduleRow {
  readonly nextAt: Date;
  /** A run that it started has not ended. */
  readonly running: boolean;
}

const COLUMNS = `key, tenant, name, agent, cron, timezone, input, paused,
  paused_in_config is not null as configured, revision::text as revision`;

/** The config's `paused` counts when it changes, so that a caller's pause outlasts a restart. */
const PAUSED = 'case when excluded.paused_in_config = s.paused_in_config then s.paused else excluded.paused end';

/**
 * Creates or replaces schedules, and returns those that it could: a caller can change only `paused` of a configured
 * one. An unchanged timetable keeps its `next_at`, so an occurrence that is due survives a restart or an edit.
 */
export function putSchedules(
  database: Queryable,
  schedules: readonly PlannedSchedule[],
  configured: boolean,
): Promise<ScheduleRow[]> {
  return database.query(
    `with given as (
       select * from json_to_recordset($1::text::json) as (
         tenant text, name text, agent text, cron text, timezone text, input text, paused boolean, "nextAt" timestamptz))
     insert into fenceline.schedules as s (tenant, name, agent, cron, timezone, input, paused, paused_in_config, next_at)
     select tenant, name, agent, cron, timezone, input, paused, case when $2 then paused end,
       case when not paused then "nextAt" end
     from given order by tenant, name
     on conflict on constraint schedules_name_key do update
     set agent = excluded.agent, cron = excluded.cron, timezone = excluded.timezone, input = excluded.input,
       paused = ${PAUSED}, paused_in_config = coalesce(excluded.paused_in_config, s.paused_in_config),
       revision = s.revision + 1,
       next_at = case
         when ${PAUSED} then null
         when not s.paused and (s.cron, s.timezone) = (excluded.cron, excluded.timezone) then s.next_at
         else (select "nextAt" from given g where (g.tenant, g.name) = (s.tenant, s.name)) end
     where $2 or s.paused_in_config is null
       or (s.agent, s.cron, s.timezone, s.input) = (excluded.agent, excluded.cron, excluded.timezone, excluded.input)
     returning ${COLUMNS}`,
    [JSON.stringify(schedules), configured],
  );
}

/** As if the config said `paused`, so a config that has the schedule again resumes it. */
export async function pauseConfiguredExcept(database: Queryable, kept: readonly ScheduleDefinition[]): Promise<void> {
  await database.query(
    `update fenceline.schedules set paused = true, paused_in_config = true, next_at = null, revision = revision + 1
     where paused_in_config is not null and not paused
       and (tenant, name) not in (select * from unnest($1::text[], $2::text[]))`,
    [kept.map(({ tenant }) => tenant), kept.map(({ name }) => name)],
  );
}

export async function deleteSchedule(database: Queryable, tenant: string, name: string): Promise<void> {
  await database.query('delete from fenceline.schedules where tenant = $1 and name = $2', [tenant, name]);
}

export async function findSchedule(
  database: Queryable,
  tenant: string,
  name: string,
): Promise<ScheduleRow | undefined> {
  const sql = `select ${COLUMNS} from fenceline.schedules where tenant = $1 and name = $2`;
  return (await database.query<ScheduleRow>(sql, [tenant, name]))[0];
}

export function listSchedules(
  database: Queryable,
  tenant: string,
  after: string,
  limit: number,
): Promise<ScheduleRow[]> {
  const sql = `select ${COLUMNS} from fenceline.schedules where tenant = $1 and name > $2 order by name limit $3`;
  return database.query(sql, [tenant, after, limit]);
}

/** Earliest first. With nothing due it reads one index page, however many schedules there are. */
export function findDueSchedules(
  database: Queryable,
  by: Date,
  exceptAgents: readonly string[],
  limit: number,
): Promise<DueSchedule[]> {
  return database.query(
    `select ${COLUMNS}, next_at as "nextAt",
       exists (select from fenceline.sessions r where r.key = any (s.sessions) and r.active_turn = 1) as running
     from fenceline.schedules s where next_at <= $1 and agent <> all ($2::text[]) order by next_at limit $3`,
    [by, exceptAgents, limit],
  );
}
