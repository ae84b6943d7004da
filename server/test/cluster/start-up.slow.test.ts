import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { Agent } from '#client';
import { eventually } from '../support/async.js';
import { hasPostgres } from '../support/databases.js';
import { sql } from '../support/postgres.js';
import { type ClusterNode, MODEL, routes, startCluster } from './rig/cluster.js';
import { calling, countedTool, record, steps } from './rig/runs.js';

const WAITING = 100_000;

describe.for(routes)('starting, $route', ({ route, missing }) => {
  test.skipIf(missing)('five nodes that start at once on an empty database all serve', async () => {
    const { nodes } = await startCluster({ route, size: 5 });
    for (const node of nodes) {
      expect((await new Agent({ ...node.server().connection, model: 'scripted' }).run('Hi')).text).toBe('Hi');
    }
  });
});

/** Copies the database's one session, with its log and its run, as `copy-1` and onwards. */
async function cloneSession(url: string, copies: number) {
  const key = "lpad(to_hex(n), 32, '0')";
  const changes = {
    sessions: `'key', ${key}, 'id', 'copy-' || n`,
    entries: `'session', ${key}`,
    runs: `'session', ${key}`,
  };
  for (const [table, change] of Object.entries(changes)) {
    await sql(
      url,
      `insert into fenceline.${table} overriding user value
       select copy.* from fenceline.${table} original, generate_series(1, ${copies}) n,
         jsonb_populate_record(original, jsonb_build_object(${change})) copy;
       analyze fenceline.${table}`,
    );
  }
}

/** Postgres's own count, which is complete once every other connection has closed. */
async function rowsRead(url: string) {
  const others = `select from pg_stat_activity
    where datname = current_database() and backend_type = 'client backend' and pid <> pg_backend_pid()`;
  await eventually(async () => expect(await sql(url, others)).toEqual([]));
  const [{ rows }] = await sql(
    url,
    `select (select sum(seq_tup_read) from pg_stat_user_tables) + (select sum(idx_tup_read) from pg_stat_user_indexes) as rows`,
  );
  return Number(rows);
}

/** Starts the node, and leaves it for long enough to do all its chores. */
async function measureBoot(node: ClusterNode, url: string) {
  const before = await rowsRead(url);
  const startedAt = performance.now();
  await node.start();
  const startMs = Math.round(performance.now() - startedAt);
  await sleep(3000);
  const residentKiB = Number(
    /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${node.server().child.pid}/status`, 'utf8'))?.[1],
  );
  await node.stop('SIGTERM');
  return { startMs, residentMiB: Math.round(residentKiB / 1024), rows: (await rowsRead(url)) - before };
}

test.runIf(hasPostgres && process.platform === 'linux')(
  '100,000 waiting runs cost a node no memory and no reads',
  async ({ annotate }) => {
    const script = steps(calling('refund'), { text: 'Refunded.' });
    const { nodes, databaseUrl } = await startCluster({ size: 1, script, leaseMs: 1000 });
    const [node] = nodes;
    const refund = countedTool('refund');
    const permission = () => ({ defer: true }) as const;
    const agent = new Agent({ ...node.connection, model: MODEL, tools: [refund.tool], permission });
    const original = record(agent.stream('Refund'));
    const { id } = await original.seen('permission_request');
    original.stream.detach();
    await node.stop('SIGTERM');

    const few = await measureBoot(node, databaseUrl);
    await cloneSession(databaseUrl, WAITING);
    const many = await measureBoot(node, databaseUrl);
    await annotate(JSON.stringify({ few, many }));
    expect(many.rows).toBeLessThan(WAITING / 100);
    // Under half a kilobyte a run, and more than a collection that has yet to come can explain.
    expect(many.residentMiB).toBeLessThan(few.residentMiB + 40);

    await node.start();
    await agent.decide(`copy-${WAITING}.1`, id, { approved: true });
    expect((await agent.attach(`copy-${WAITING}.1`)).text).toBe('Refunded.');
    expect(refund.handler).toHaveBeenCalledOnce();
  },
);
