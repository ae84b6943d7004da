-- Revoking a token deletes its row.
create table fenceline.tokens (
  id text constraint tokens_pkey primary key,
  position bigint generated always as identity constraint tokens_position_key unique,
  -- SHA-256 of the secret, in hex.
  hash text not null constraint tokens_hash_key unique,
  name text not null,
  tenant text not null,
  -- A fenceline.v1.Scope.
  scope smallint not null,
  expires_at timestamptz,
  -- A session token goes with its session, and with the token that made it.
  session uuid constraint tokens_session references fenceline.sessions on delete cascade,
  session_id text not null,
  maker text constraint tokens_maker references fenceline.tokens on delete cascade,
  can_approve boolean not null,
  created_at timestamptz not null default now()
);
create index tokens_by_session on fenceline.tokens (session) where session is not null;
create index tokens_by_maker on fenceline.tokens (maker) where maker is not null;
create index tokens_by_expiry on fenceline.tokens (expires_at) where expires_at is not null;
