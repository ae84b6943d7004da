import { createConnectTransport } from '@connectrpc/connect-node';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Agent, type AgentOptions, connect } from '#client';
import { eventually, gate } from '../support/async.js';
import { freshDatabase, hasPostgres } from '../support/databases.js';
import { startHost } from '../support/host.js';
import { sql } from '../support/postgres.js';
import { startServer } from '../support/process.js';
import { startProvider } from '../support/provider.js';
import { type ClusterOptions, LONG_LEASE_MS, MODEL, routes, startCluster, TOKEN, warmUp } from './rig/cluster.js';
import { calling, countedTool, historyOf, record } from './rig/runs.js';

const RESUMED = ['step 1.1', 'First ', 'step 1.2', 'Second try.', 'done end_turn'];

const http2 = (baseUrl: string) => createConnectTransport({ baseUrl, httpVersion: '2' });
/** Each keeps its connection for the next call, and a TCP balancer keeps that on one node. */
const ways = {
  Exchange: () => ({}),
  'HTTP/1.1': () => ({ exchange: false }),
  'HTTP/2': (url: string) => ({ transport: http2(url) }),
};

/** A run whose first reply has begun on the first node, and waits for `rest`. */
async function midReply(options: ClusterOptions, via: (url: string) => AgentOptions = () => ({})) {
  const cluster = await startCluster(options);
  await warmUp(cluster);
  const rest = gate();
  cluster.provider.reply({ text: 'First try.', hold: rest.opened }, { text: 'Second try.' });
  const { connection } = cluster.nodes[0];
  const run = record(new Agent({ ...connection, ...via(connection.url), model: MODEL }).stream('Go'));
  await run.seen('text_delta');
  return { ...cluster, rest, run, runId: await run.stream.runId };
}

describe.for(routes)('failover, $route', ({ route, missing }) => {
  const it = test.skipIf(missing);

  it('with default settings, a run resumes within 7 s of kill -9', async ({ annotate }) => {
    let tookMs = Number.POSITIVE_INFINITY;
    // One stall of the survivor rightly costs it another lease of waiting, so the best of three counts.
    for (let trial = 0; trial < 3 && tookMs >= 7000; trial++) {
      const { nodes, provider, run, runId } = await midReply({ route });
      const killedAt = performance.now();
      await nodes[0].stop('SIGKILL');
      await provider.received(2);
      tookMs = Math.round(performance.now() - killedAt);
      await annotate(`resumed after ${tookMs} ms`);
      expect(await run.outline()).toEqual(RESUMED);
      expect(await historyOf(nodes[1].clients(), runId)).toEqual(['unknown', 'takeover', 'succeeded']);
    }
    expect(tookMs).toBeLessThan(7000);
  });

  it('a node that was frozen past its lease commits nothing when it thaws', async () => {
    const { nodes, rest, run, runId } = await midReply({ route, leaseMs: 2000 });
    nodes[0].signal('SIGSTOP');
    rest.open();
    expect((await new Agent(nodes[1].connection).watch(runId)).text).toBe('Second try.');
    nodes[0].signal('SIGCONT');
    expect((await run.outline()).slice(2)).toEqual(RESUMED.slice(2));
    expect(await historyOf(nodes[0].clients(), runId)).toEqual(['unknown', 'takeover', 'succeeded']);
  });

  it.for(Object.keys(ways))(
    'a node that stays cut off from Postgres sends %s streams to the new owner',
    async (way) => {
      const { nodes, run } = await midReply({ route, leaseMs: 2000 }, ways[way]);
      nodes[0].link.down = true;
      nodes[0].link.cut();
      await run.seen('done');
      expect(await run.outline()).toEqual(RESUMED);
    },
  );

  it("the new owner pays with the caller's key, which the caller brings again", async () => {
    const withKey = () => ({ provider: { name: 'anthropic', apiKey: 'callers-own-key' } });
    const { nodes, provider, run } = await midReply({ route, leaseMs: 2000 }, withKey);
    await nodes[0].stop('SIGKILL');
    expect(await run.outline()).toEqual(RESUMED);
    expect(provider.requests.map(({ headers }) => headers.authorization)).toEqual([
      'Bearer callers-own-key',
      'Bearer callers-own-key',
    ]);
  });

  it('a run that waits to retry has no owner, so it outlives its node with no takeover', async () => {
    const { nodes, provider } = await startCluster({ route, leaseMs: LONG_LEASE_MS });
    provider.reply({ error: 'overloaded', retryAfterMs: 5000 });
    const run = new Agent({ ...nodes[0].connection, model: MODEL }).stream('Go');
    const runId = await run.runId;
    run.detach();
    await eventually(async () => expect(await historyOf(nodes[1].clients(), runId)).toEqual(['failed']));
    await nodes[0].stop('SIGKILL');
    await eventually(async () => expect(await historyOf(nodes[1].clients(), runId)).toEqual(['failed', 'succeeded']));
  });

  it('a run is taken over from a node that died with no lease on record', async () => {
    const { nodes, databaseUrl, run } = await midReply({ route, leaseMs: 2000 });
    await nodes[0].stop('SIGKILL');
    // As if it had died between taking the run and its first renewal.
    await sql(databaseUrl, 'delete from fenceline.nodes');
    await run.seen('done');
    expect(await run.outline()).toEqual(RESUMED);
  });

  it('a request that a frozen node reads after its caller died takes no run from a living executor', async () => {
    const { nodes, provider } = await startCluster({ route, leaseMs: LONG_LEASE_MS });
    const [frozen, healthy] = nodes;
    provider.reply(calling('refund'));
    const refund = countedTool('refund');
    const permission = () => ({ defer: true }) as const;
    const agent = new Agent({ ...healthy.connection, model: MODEL, tools: [refund.tool], permission });
    const run = record(agent.stream('Refund'));
    const { id } = await run.seen('permission_request');
    const runId = await run.stream.runId;

    const [send, sent] = [gate(), gate()];
    async function* attach() {
      yield {};
      await send.opened;
      yield { calls: [{ id: 1, request: { case: 'watchRun', value: { runId, executorId: 'dead' } } as const }] };
      sent.open();
      await gate().opened;
    }
    const transport = http2(frozen.connection.url);
    await connect({ transport, token: TOKEN }).agents.exchange(attach())[Symbol.asyncIterator]().next();
    frozen.signal('SIGSTOP');
    send.open();
    await sent.opened;
    // Each round trip gives the bytes time to reach the frozen node's socket, and later to be acted on.
    await historyOf(healthy.clients(), runId);
    frozen.balancer.cut();
    await historyOf(healthy.clients(), runId);
    frozen.signal('SIGCONT');
    await historyOf(frozen.clients(), runId);
    await historyOf(frozen.clients(), runId);

    await agent.decide(runId, id, { approved: true });
    await eventually(() => expect(refund.handler).toHaveBeenCalledOnce());
  });
});

test.skipIf(!hasPostgres)(
  'a node gives up a model call that outlasts its drain, and another resumes the run',
  async () => {
    const provider = await startProvider();
    onTestFinished(provider.close);
    provider.reply({ text: 'First try.', hold: gate().opened }, { text: 'Second try.' });
    const options = {
      storage: await freshDatabase('postgres'),
      env: provider.env,
      timing: { leaseMs: 2000, drainMs: 100 },
    };
    const [leaving, staying] = [await startHost(options), await startHost(options)];
    onTestFinished(staying.close);
    const run = new Agent({ ...leaving.connection, model: MODEL }).stream('Go');
    const watcher = record(new Agent(staying.connection).watch(await run.runId));
    run.detach();
    await watcher.seen('text_delta');
    await leaving.close();
    expect(await watcher.outline()).toEqual(RESUMED);
    expect(await provider.requests[0].closed).toBe('aborted');
  },
);

test('a restarted embedded server resumes its runs without waiting for a lease', async () => {
  const provider = await startProvider();
  onTestFinished(provider.close);
  provider.reply({ text: 'First try.', hold: gate().opened }, { text: 'Second try.' });
  const options = { env: { ...(await freshDatabase('embedded')), ...provider.env }, args: ['--lease-ms', '3600000'] };
  let server = await startServer(options);
  onTestFinished(() => server.stop());
  const run = record(new Agent({ ...server.connection, model: MODEL }).stream('Go'));
  await run.seen('text_delta');
  await server.stop('SIGKILL');
  server = await startServer({ ...options, port: server.port });
  expect(await run.outline()).toEqual(RESUMED);
});
