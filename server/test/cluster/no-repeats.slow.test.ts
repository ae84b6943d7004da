import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Agent } from '#client';
import { WaitReason } from '#proto';
import { eventually, gate } from '../support/async.js';
import { startPostgres } from '../support/postgres.js';
import { isReady } from './rig/balancer.js';
import { type Cluster, LONG_LEASE_MS, MODEL, routes, startCluster } from './rig/cluster.js';
import { calling, countedTool, record, steps } from './rig/runs.js';

const DEFAULT_LEASE_MS = 5000;
const QUERY_TIMEOUT_MS = 60_000;
const ONE_CHARGE = ['step 1.1', 'I will charge.', 'tool_call', 'tool_result', 'step 2.1', 'Paid.', 'done end_turn'];
const script = steps(calling('charge'), { text: 'Paid.' });

/** On every node, one run in mid-reply and one in mid-tool. `finish` lets them go, and checks that nothing ran twice. */
async function holdRuns({ nodes, provider }: Cluster) {
  const rest = gate();
  const charge = countedTool('charge', {}, () => rest.opened);
  const startAll = () =>
    nodes.map(({ connection }) =>
      record(new Agent({ ...connection, model: MODEL, tools: [charge.tool] }).stream('Pay')),
    );
  const inTool = startAll();
  await eventually(() => expect(charge.handler).toHaveBeenCalledTimes(nodes.length));
  provider.reply(...nodes.map(() => ({ ...calling('charge'), hold: rest.opened })));
  const inReply = startAll();
  await Promise.all(inReply.map((run) => run.seen('text_delta')));
  const runs = [...inTool, ...inReply];
  return {
    async finish() {
      rest.open();
      for (const run of runs) expect(await run.outline()).toEqual(ONE_CHARGE);
      expect(charge.handler).toHaveBeenCalledTimes(runs.length);
      expect(provider.wire.requests).toBe(2 * runs.length);
    },
  };
}

describe.for(routes)('no model call or tool repeats, $route', ({ route, missing }) => {
  const it = test.skipIf(missing);

  it('when a node drains: it turns unready, finishes its model call and exits', async () => {
    const cluster = await startCluster({ route, script, leaseMs: LONG_LEASE_MS });
    const held = await holdRuns(cluster);
    const { url, child } = cluster.nodes[0].server();
    const stopped = cluster.nodes[0].stop('SIGTERM');
    await eventually(async () => expect((await fetch(`${url}/readyz`)).status).toBe(503));
    await held.finish();
    await stopped;
    expect(child.exitCode).toBe(0);
  });

  it('in a rolling restart under load', async () => {
    const slowly = steps({ ...calling('charge'), deltaDelayMs: 50 }, { text: 'Paid.', deltaDelayMs: 50 });
    const { nodes, provider } = await startCluster({ route, size: 3, script: slowly, leaseMs: LONG_LEASE_MS });
    const charge = countedTool('charge', {}, () => sleep(100));
    const outlines: string[][] = [];
    let rolling = true;
    const lanes = [...nodes, ...nodes, ...nodes].map(async ({ connection }) => {
      const agent = new Agent({ ...connection, model: MODEL, tools: [charge.tool] });
      while (rolling) outlines.push(await record(agent.stream('Pay')).outline());
    });
    await eventually(() => expect(outlines.length).toBeGreaterThan(2 * lanes.length));
    for (const node of nodes) {
      await node.stop('SIGTERM');
      await node.start();
    }
    rolling = false;
    await Promise.all(lanes);
    expect(outlines).toEqual(outlines.map(() => ONE_CHARGE));
    expect(charge.handler).toHaveBeenCalledTimes(outlines.length);
    expect(provider.wire.requests).toBe(2 * outlines.length);
  });

  it('when Postgres is down for longer than a lease', async () => {
    const postgres = await startPostgres();
    onTestFinished(postgres.remove);
    const cluster = await startCluster({ route, script, databaseUrl: postgres.url });
    const held = await holdRuns(cluster);
    await postgres.stop('SIGQUIT');
    await sleep(DEFAULT_LEASE_MS + 1000);
    // One node comes back late, so the other sees its lease expired.
    const [early, late] = cluster.nodes;
    late.link.down = true;
    late.link.cut();
    await postgres.start();
    await eventually(async () => expect(await isReady(early.server().url)).toBe(true));
    await sleep(500);
    late.link.down = false;
    await held.finish();
  });

  it('when every database connection goes silent, which is noticed long before a query times out', async ({
    annotate,
  }) => {
    const cluster = await startCluster({ route, script, size: 1 });
    const held = await holdRuns(cluster);
    const startedAt = performance.now();
    cluster.nodes[0].link.silence();
    await held.finish();
    const tookMs = Math.round(performance.now() - startedAt);
    await annotate(`finished after ${tookMs} ms`);
    expect(tookMs).toBeLessThan(QUERY_TIMEOUT_MS * 0.75);
  });

  it('when a node joins, and stays for longer than a lease', async () => {
    const cluster = await startCluster({ route, script, size: 1 });
    const held = await holdRuns(cluster);
    await cluster.addNode();
    await sleep(DEFAULT_LEASE_MS + 1500);
    await held.finish();
  });

  it("when a caller's tool takes many leases", async () => {
    const { nodes, provider } = await startCluster({ route, script, leaseMs: 2000 });
    const charge = countedTool('charge', {}, () => sleep(10_000));
    const run = record(new Agent({ ...nodes[0].connection, model: MODEL, tools: [charge.tool] }).stream('Pay'));
    expect(await run.outline()).toEqual(ONE_CHARGE);
    expect(charge.handler).toHaveBeenCalledOnce();
    expect(provider.wire.requests).toBe(2);
  });

  it('when an approval comes after every node and the caller were replaced', async () => {
    const { nodes, provider } = await startCluster({ route, script, leaseMs: LONG_LEASE_MS });
    const charge = countedTool('charge', { dangerous: true });
    const settings = { model: MODEL, tools: [charge.tool], permission: () => ({ defer: true }) as const };
    const first = record(new Agent({ ...nodes[0].connection, ...settings }).stream('Pay'));
    await first.seen('permission_request');
    first.stream.detach();
    await Promise.all(nodes.map((node) => node.stop('SIGKILL')));
    await Promise.all(nodes.map((node) => node.start()));

    // A new Agent is a new executor, and knows only what the server lists.
    const [waiting] = (await nodes[0].clients().agents.listRuns({ waitingFor: WaitReason.APPROVAL })).runs;
    await new Agent(nodes[0].connection).decide(waiting.id, `${waiting.waiting?.permissionRequest?.id}`, {
      approved: true,
    });
    const later = record(new Agent({ ...nodes[1].connection, ...settings }).attach(waiting.id));
    expect(await later.outline()).toEqual(ONE_CHARGE.toSpliced(3, 0, 'permission_request'));
    expect(charge.handler).toHaveBeenCalledOnce();
    expect(provider.wire.requests).toBe(2);
  });
});
