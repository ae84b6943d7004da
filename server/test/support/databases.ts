import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { inject } from 'vitest';
import { createDatabase } from './postgres.js';

export type DatabaseKind = 'postgres' | 'embedded';

export const hasPostgres = inject('postgresUrl') !== undefined;

/** For `describe.for(databases)`; skip with `describe.skipIf(missing)` inside. */
export const databases = [
  { database: 'postgres', missing: !hasPostgres },
  { database: 'embedded', missing: false },
] as const;

/** Postgres starts far quicker. FENCELINE_TEST_DATABASE=embedded runs every test on the other. */
export const defaultDatabase: DatabaseKind =
  hasPostgres && process.env.FENCELINE_TEST_DATABASE !== 'embedded' ? 'postgres' : 'embedded';

export const scratchFolder = () => mkdtempSync(join(inject('scratch'), 'folder-'));

/** The environment of a server with an empty database. Give the same one to a restart or a second node. */
export async function freshDatabase(kind: DatabaseKind = defaultDatabase): Promise<Record<string, string>> {
  const home = { FENCELINE_HOME: scratchFolder() };
  if (kind === 'embedded') return home;
  return { ...home, FENCELINE_DATABASE_URL: await createDatabase(inject('postgresUrl') as string) };
}
