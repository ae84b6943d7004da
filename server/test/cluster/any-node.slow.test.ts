import { afterAll, describe } from 'vitest';
import { freshDatabase } from '../support/databases.js';
import { anyNodeTests } from './any-node.js';
import { lacksPgBouncer, startPgBouncer } from './rig/pgbouncer.js';

describe.skipIf(lacksPgBouncer).for([true, false])('two nodes behind PgBouncer, with a LISTEN URL: %s', (notified) => {
  let pooler: Awaited<ReturnType<typeof startPgBouncer>>;
  afterAll(() => pooler.stop());

  async function openStorage() {
    const storage = await freshDatabase('postgres');
    const direct = storage.FENCELINE_DATABASE_URL;
    pooler = await startPgBouncer(direct);
    return { ...storage, FENCELINE_DATABASE_URL: pooler.url, FENCELINE_DATABASE_LISTEN_URL: notified ? direct : '' };
  }

  anyNodeTests(openStorage, { notified });
});
