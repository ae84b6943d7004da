import { readdir, readFile } from 'node:fs/promises';
import { ConfigError } from '#client';
import { packagePath } from '../package-path.js';
import type { Database, Queryable } from './database.js';

/** Any constant will do; it is "fenceline" in base 36. */
const MIGRATION_LOCK = Number.parseInt('fenceline', 36);

/** Applies the files in `server/migrations` that the database lacks. Nodes may call it at the same time. */
export async function migrate(database: Database): Promise<void> {
  const known = (await readdir(packagePath('server/migrations'))).filter((name) => name.endsWith('.sql')).sort();
  await checkSettings(database);
  await database.transaction(async (transaction) => {
    await transaction.query('select pg_advisory_xact_lock($1)', [MIGRATION_LOCK]);
    const [{ ready } = { ready: false }] = await transaction.query<{ ready: boolean }>(
      "select to_regclass('fenceline.migrations') is not null as ready",
    );
    if (!ready) {
      await transaction.script(`
        create schema if not exists fenceline;
        create table fenceline.migrations (name text primary key, applied_at timestamptz not null default now())`);
    }
    const rows = await transaction.query<{ name: string }>('select name from fenceline.migrations');
    const applied = rows.map(({ name }) => name);
    const unknown = applied.find((name) => !known.includes(name));
    if (unknown) {
      throw new ConfigError('newer_schema', `The database is from a newer Fenceline: it has the migration ${unknown}`);
    }
    for (const name of known.filter((other) => !applied.includes(other))) {
      await transaction.script(await readFile(packagePath(`server/migrations/${name}`), 'utf8'));
      await transaction.query('insert into fenceline.migrations (name) values ($1)', [name]);
    }
  });
}

const REQUIRED_SETTINGS = [
  // SQL_ASCII converts nothing, so it holds any text too.
  { name: 'server_encoding', allowed: /^(UTF8|SQL_ASCII)$/, advice: "Create it with encoding 'UTF8'" },
  // pg reads a time in any other style as null, and a token without an expiry lasts for ever.
  { name: 'DateStyle', allowed: /^ISO/, advice: "Run: alter role current_user set DateStyle = 'ISO'" },
];

async function checkSettings(database: Queryable): Promise<void> {
  for (const { name, allowed, advice } of REQUIRED_SETTINGS) {
    const [row] = await database.query<{ value: string }>('select current_setting($1) as value', [name]);
    if (allowed.test(row?.value ?? '')) continue;
    throw new ConfigError('database_unsuitable', `The database's ${name} is ${row?.value}. ${advice}.`);
  }
}
