import type { Queryable } from './database.js';

const MAX_WAL_BYTES = 64 * 1024 * 1024;

/**
 * The work of autovacuum and the checkpointer, which the embedded database lacks. It stalls the
 * process, so only what is due is done. Without checkpoints the log, and recovery, grow without end.
 */
export async function keepUp(database: Queryable, maxWalBytes = MAX_WAL_BYTES): Promise<void> {
  const tables = await database.query<{ name: string }>(
    `select c.oid::regclass::text as name from pg_class c
     where relkind in ('r', 't') and (age(relfrozenxid) > 200000000
       or pg_stat_get_dead_tuples(c.oid) + pg_stat_get_ins_since_vacuum(c.oid) > 500 + reltuples / 10)`,
  );
  for (const { name } of tables) await database.query(`vacuum analyze ${name}`);
  const overdue = await database.query(
    'select from pg_control_checkpoint() where pg_current_wal_lsn() - redo_lsn > $1',
    [maxWalBytes],
  );
  if (overdue.length > 0) await database.query('checkpoint');
}
