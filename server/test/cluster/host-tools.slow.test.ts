import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { Agent } from '#client';
import { eventually } from '../support/async.js';
import { scratchFolder } from '../support/databases.js';
import { type ClusterOptions, routes, startCluster, warmUp } from './rig/cluster.js';
import { calling, record, steps } from './rig/runs.js';

const LEASE_MS = 2500;
const main = fileURLToPath(new URL('rig/tool-host.js', import.meta.url));

/** A run whose tool has started on the first node. `finish` resolves to its outcome and the key of each start. */
async function midTool(route: ClusterOptions['route'], tool: string) {
  const ledger = join(scratchFolder(), 'ledger');
  const script = steps(calling(tool), { text: 'Over.' });
  const cluster = await startCluster({ route, main, script, leaseMs: LEASE_MS, env: { LEDGER: ledger } });
  await warmUp(cluster);
  const { nodes } = cluster;
  const run = record(new Agent({ ...nodes[0].connection, agent: 'clerk' }).stream('Go'));
  const starts = () => readFileSync(ledger, 'utf8').match(/^(?!release).+/gm) ?? [];
  await eventually(() => expect(starts()).toHaveLength(1));
  async function finish() {
    appendFileSync(ledger, 'release\n');
    const [outcome, ...rest] = (await run.outline()).slice(3);
    expect(rest).toEqual(['step 2.1', 'Over.', 'done end_turn']);
    return { outcome, starts: starts() };
  }
  return { owner: nodes[0], key: starts()[0], finish };
}

describe.for(routes)('a host tool, $route', ({ route, missing }) => {
  const it = test.skipIf(missing);

  it('runs once, though it takes many leases and its node drains', async () => {
    const { owner, key, finish } = await midTool(route, 'charge');
    await sleep(2 * LEASE_MS);
    const stopped = owner.stop('SIGTERM');
    await sleep(2 * LEASE_MS);
    expect(await finish()).toEqual({ outcome: 'tool_result', starts: [key] });
    await stopped;
  });

  it('is not started again when its node dies', async () => {
    const { owner, key, finish } = await midTool(route, 'charge');
    await owner.stop('SIGKILL');
    expect(await finish()).toEqual({ outcome: 'tool_error outcome_unknown', starts: [key] });
  });

  it('is started again under the same key if it is idempotent', async () => {
    const { owner, key, finish } = await midTool(route, 'upsert');
    await owner.stop('SIGKILL');
    expect(await finish()).toEqual({ outcome: 'tool_result', starts: [key, key] });
  });
});
