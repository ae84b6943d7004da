-- A session's row is its lock: every append updates it, guarded by head and epoch.
create table fenceline.sessions (
  key uuid constraint sessions_pkey primary key,
  tenant text not null,
  id text not null,
  position bigint generated always as identity,
  format smallint not null,
  head integer not null,
  epoch integer not null,
  base integer not null,
  -- The node with work in flight, and otherwise the time at which the session needs one.
  owner text,
  wake_at timestamptz,
  -- A fork's entries up to parent_head are its parent's.
  parent uuid,
  parent_head integer not null default 0,
  agent text not null,
  turns integer not null,
  active_turn integer,
  metadata jsonb not null,
  created_at timestamptz not null default now(),
  updated_at timestamptz not null default now(),
  constraint sessions_id_key unique (tenant, id)
) with (fillfactor = 70);
create index sessions_owner on fenceline.sessions (owner) where owner is not null;
create index sessions_wake_at on fenceline.sessions (wake_at) where wake_at is not null;
create index sessions_position on fenceline.sessions (tenant, position);
create index sessions_metadata on fenceline.sessions using gin (metadata jsonb_path_ops) where metadata <> '{}';
create index sessions_parent on fenceline.sessions (parent) where parent is not null;

create table fenceline.entries (
  session uuid not null,
  seq integer not null,
  ends_turn integer,
  tenant text not null,
  -- A fenceline.log.v1.Entry.
  body bytea not null,
  constraint entries_pkey primary key (session, seq)
);
create index entries_ends_turn on fenceline.entries (session, ends_turn) where ends_turn is not null;

-- An index of the log, written in the same commit.
create table fenceline.runs (
  session uuid not null,
  turn integer not null,
  tenant text not null,
  position bigint generated always as identity,
  request_key text,
  request_digest text,
  state smallint not null,
  waiting_for smallint not null,
  first_seq integer not null,
  last_seq integer,
  -- A fenceline.v1.Run.
  summary bytea not null,
  constraint runs_pkey primary key (session, turn),
  constraint runs_request_key unique (session, request_key)
);
create index runs_position on fenceline.runs (tenant, position);
-- 4 is RUN_STATE_DONE: most runs, which runs_position finds as quickly.
create index runs_state on fenceline.runs (tenant, state, position) where state <> 4;

create table fenceline.artifacts (
  tenant text not null,
  sha256 text not null,
  data bytea not null,
  -- A put holds the bytes for its caller, who has yet to use them. Null once only uses keep them.
  put_at timestamptz,
  constraint artifacts_pkey primary key (tenant, sha256)
);
alter table fenceline.artifacts alter column data set storage external;
create index artifacts_put_at on fenceline.artifacts (put_at) where put_at is not null;

-- Which sessions use an artifact, and since which entry. A fork shares its ancestors' uses.
create table fenceline.artifact_uses (
  session uuid not null constraint artifact_uses_session references fenceline.sessions on delete cascade,
  seq integer not null,
  tenant text not null,
  sha256 text not null,
  constraint artifact_uses_pkey primary key (session, sha256),
  constraint artifact_uses_artifact foreign key (tenant, sha256) references fenceline.artifacts
);
create index artifact_uses_sha256 on fenceline.artifact_uses (tenant, sha256);

create table fenceline.nodes (
  id text constraint nodes_pkey primary key,
  expires_at timestamptz not null
);

-- Appends one entry to each of several sessions, and says which of them passed their guard.
-- Callers sort the appends, so locks are taken in one order. Byte ranges point into `bodies`.
-- It is a function because its plans are then cached without prepared statements, which a
-- transaction pooler would lose.
create function fenceline.append(appends json, bodies bytea) returns boolean[]
language plpgsql
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
as $$
declare
  a record;
  passed boolean[] := '{}';
begin
  if current_setting('synchronous_commit') = 'off' then
    perform set_config('synchronous_commit', 'on', true);
  end if;
  for a in
    select * from json_to_recordset(appends) as (
      key uuid, tenant text, id text, format smallint, head integer, epoch integer, next_epoch integer,
      base integer, owner text, wake_at timestamptz, agent text, turns integer, active_turn integer,
      metadata jsonb, ends_turn integer, start integer, length integer, runs json, artifacts text[],
      queued_artifacts text[])
  loop
    if a.head = 0 then
      insert into fenceline.sessions
        (key, tenant, id, format, head, epoch, base, owner, wake_at, agent, turns, active_turn, metadata)
      values
        (a.key, a.tenant, a.id, a.format, 1, a.next_epoch, a.base, a.owner, a.wake_at, a.agent, a.turns,
         a.active_turn, coalesce(a.metadata, '{}'))
      on conflict do nothing;
    else
      update fenceline.sessions s
      set head = a.head + 1, epoch = a.next_epoch, base = a.base, owner = a.owner, wake_at = a.wake_at,
        format = a.format, agent = a.agent, turns = a.turns, active_turn = a.active_turn, updated_at = now()
      where s.key = a.key and s.head = a.head and s.epoch = a.epoch;
    end if;
    passed := passed || found;
    continue when not found;

    insert into fenceline.entries (session, seq, ends_turn, tenant, body)
    values (a.key, a.head + 1, a.ends_turn, a.tenant, substring(bodies from a.start + 1 for a.length));

    if a.runs is not null then
      insert into fenceline.runs
        (session, turn, tenant, request_key, request_digest, state, waiting_for, first_seq, last_seq, summary)
      select a.key, r.turn, a.tenant, r.request_key, r.request_digest, r.state, r.waiting_for, r.first_seq,
        r.last_seq, substring(bodies from r.start + 1 for r.length)
      from json_to_recordset(a.runs) as r(
        turn integer, request_key text, request_digest text, state smallint, waiting_for smallint,
        first_seq integer, last_seq integer, start integer, length integer)
      on conflict on constraint runs_pkey do update
      set state = excluded.state, waiting_for = excluded.waiting_for, last_seq = excluded.last_seq,
        summary = excluded.summary;
    end if;

    -- A queued run's artifacts count from beyond any fork's cut, until it starts.
    if a.artifacts || a.queued_artifacts is not null then
      insert into fenceline.artifact_uses as u (session, seq, tenant, sha256)
      select a.key, case when f.sha256 = any (a.artifacts) then a.head + 1 else 2147483647 end, f.tenant, f.sha256
      from fenceline.artifacts f
      where f.tenant = a.tenant and f.sha256 = any (a.artifacts || a.queued_artifacts)
      for key share
      on conflict on constraint artifact_uses_pkey do update set seq = excluded.seq where excluded.seq < u.seq;
    end if;
  end loop;
  return passed;
end
$$;
