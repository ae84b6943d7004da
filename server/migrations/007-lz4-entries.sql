-- The default compression, pglz, takes most of Postgres's time for a large entry.
do $$
begin
  execute 'alter table fenceline.entries alter column body set compression lz4';
exception when feature_not_supported or syntax_error then
  -- Built without lz4, or older than version 14.
end
$$;
