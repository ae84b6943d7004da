import { cpSync, existsSync, mkdtempSync } from 'node:fs';
import { rename } from 'node:fs/promises';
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
  if (kind === 'postgres') {
    return { ...home, FENCELINE_DATABASE_URL: await createDatabase(inject('postgresUrl') as string) };
  }
  cpSync(await embeddedTemplate(), home.FENCELINE_HOME, { recursive: true });
  return home;
}

/** Initialising takes seconds, so it is done once and copied. Of two workers that race, either may win. */
async function embeddedTemplate() {
  const template = join(inject('scratch'), 'embedded');
  if (existsSync(template)) return template;
  const draft = scratchFolder();
  const { openEmbedded } = await import('../../src/store/embedded.js');
  await (await openEmbedded(draft)).close();
  await rename(draft, template).catch(() => {});
  return template;
}
