import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { TestProject } from 'vitest/node';
import { postgresBin, startPostgres } from './postgres.js';

declare module 'vitest' {
  interface ProvidedContext {
    /** A Postgres that all test files share, if this machine has one. */
    postgresUrl: string | undefined;
    /** A folder for the run, removed afterwards. */
    scratch: string;
  }
}

export default async function setup(project: TestProject) {
  if (!postgresBin && process.env.FENCELINE_TEST_POSTGRES)
    throw new Error('Postgres is required, but is not installed');
  if (!postgresBin)
    console.warn('Postgres is not installed, so the tests that need it are skipped and listed as such.');
  // Tests that crash a database start their own.
  const postgres = postgresBin ? await startPostgres(['fsync=off']) : undefined;
  const scratch = mkdtempSync(join(tmpdir(), 'fenceline-test-'));
  project.provide('postgresUrl', postgres?.url);
  project.provide('scratch', scratch);
  return async () => {
    await postgres?.remove();
    rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
  };
}
