import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { MODEL, startCluster } from '../cluster/rig/cluster.js';
import { ADAPTER_TOKEN, startAdapter } from '../support/adapter-process.js';
import { startPostgres } from '../support/postgres.js';
import { check } from './checker.js';
import { gatherEvidence } from './evidence.js';
import { type FaultName, faults, LEASE_MS, type Targets } from './faults.js';
import { NODES, providerScript, REMOTE_MODEL, type Served } from './jobs.js';
import { startLoad } from './load.js';
import { randomOf } from './random.js';

export interface Plan {
  /** Fixes the jobs and the order of the faults. Their timing is the machine's. */
  readonly seed: number;
  /** It goes on until it has had both. */
  readonly faults: number;
  readonly runs: number;
  /** Defaults to all of them. */
  readonly kinds?: FaultName[];
  /** The folder that holds `dist`. */
  readonly root?: string;
  /** How long nothing may finish before what is left counts as stuck. */
  readonly patienceMs?: number;
}

export const packageRoot = fileURLToPath(new URL('../../..', import.meta.url));

/** Runs three nodes under load and faults, lets them settle, and has the checker judge what happened. */
export async function runChaos(plan: Plan) {
  const { seed, root = packageRoot, patienceMs = 45_000 } = plan;
  const main = join(root, 'dist/server/src/cli/main.js');
  const served: Served[] = [];
  const postgres = await startPostgres();
  onTestFinished(postgres.remove);
  const script = providerScript(seed, served);
  const cluster = await startCluster({ size: NODES, leaseMs: LEASE_MS, databaseUrl: postgres.url, script, main });
  const { nodes, provider } = cluster;
  const url = await startAdapter([process.execPath, main, 'adapter', 'anthropic', '--model', MODEL], provider.env);
  await nodes[0].clients().host.registerAdapter({ name: REMOTE_MODEL, url, token: ADAPTER_TOKEN });
  const connections = nodes.map(({ connection }) => connection);
  const load = await startLoad(seed, { client: join(root, 'dist/client-ts/src/node.js'), connections });

  const random = randomOf(seed, 'faults');
  const struck: FaultName[] = [];
  const healing = new Map<unknown, Promise<unknown>>();
  const progress = { runs: 0, at: Date.now() };
  let deck: FaultName[] = [];
  while (struck.length < plan.faults || (load.jobs.length < plan.runs && Date.now() - progress.at < patienceMs)) {
    if (load.jobs.length > progress.runs) Object.assign(progress, { runs: load.jobs.length, at: Date.now() });
    if (deck.length === 0) deck = random.shuffled(plan.kinds ?? (Object.keys(faults) as FaultName[]));
    const name = deck.pop() as FaultName;
    const targets: Targets = { node: random.pick(nodes), caller: random.pick(load.callers), postgres };
    const target = targets[faults[name].on];
    // Faults overlap, but each target has one at a time.
    await Promise.all([sleep(random.between(300, 1300)), healing.get(target)]);
    const strike = faults[name].strike(targets, randomOf(seed, 'fault', random.between(0, 1e9)));
    healing.set(
      target,
      strike.then((hit) => hit !== false && struck.push(name)),
    );
  }
  await Promise.all(healing.values());
  await load.finish(patienceMs);

  const evidence = await gatherEvidence(cluster, load, served);
  return { ...check(evidence), struck };
}
