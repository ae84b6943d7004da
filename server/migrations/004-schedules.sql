create table fenceline.schedules (
  key uuid constraint schedules_pkey primary key default gen_random_uuid(),
  tenant text not null,
  name text collate "C" not null,
  agent text not null,
  cron text not null,
  timezone text not null,
  input text not null,
  paused boolean not null,
  -- What the config file last said. Null for a schedule that a caller made.
  paused_in_config boolean,
  -- The earliest occurrence that is not recorded yet. Null while paused.
  next_at timestamptz,
  -- Raised by every change, so a node records an occurrence only against the row that it read.
  revision bigint not null default 0,
  -- How many occurrences it has ever had.
  recorded bigint not null default 0,
  -- The sessions that it started and whose run may not have ended.
  sessions uuid[] not null default '{}',
  constraint schedules_name_key unique (tenant, name)
);
create index schedules_next_at on fenceline.schedules (next_at) where next_at is not null;

create table fenceline.occurrences (
  schedule uuid not null constraint occurrences_schedule references fenceline.schedules on delete cascade,
  position bigint not null,
  due_at timestamptz not null,
  -- A fenceline.v1.OccurrenceOutcome.
  outcome smallint not null,
  run_id text not null,
  detail text not null,
  -- Set by TriggerSchedule: a hash of its request id.
  request_key text,
  constraint occurrences_pkey primary key (schedule, position)
);
create unique index occurrences_request_key on fenceline.occurrences (schedule, request_key)
  where request_key is not null;
