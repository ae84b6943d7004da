-- The remote adapters that admins have registered.
create table fenceline.adapters (
  tenant text not null,
  name text not null,
  url text not null,
  -- Encrypted under a key that the database never sees.
  sealed_token bytea not null,
  constraint adapters_pkey primary key (tenant, name)
);
