import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { onTestFinished, vi } from 'vitest';
import { MODEL, startCluster } from '../cluster/rig/cluster.js';
import { ADAPTER_TOKEN, startAdapter } from '../support/adapter-process.js';
import { startPostgres } from '../support/postgres.js';
import { check } from './checker.js';
import { gatherEvidence } from './evidence.js';
import { type FaultName, faults, LEASE_MS, type Targets } from './faults.js';
import { startHostTools } from './host-tools.js';
import { NODES, providerScript, REMOTE_MODEL, type Served } from './jobs.js';
import { type Load, startLoad } from './load.js';
import { type Random, randomOf } from './random.js';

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
  /** The MCP server says, falsely, that a charge is safe to repeat. */
  readonly repeatsHostCharges?: boolean;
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
  const { config, notes } = await startHostTools(seed, plan.repeatsHostCharges);
  const cluster = await startCluster({
    size: NODES,
    leaseMs: LEASE_MS,
    databaseUrl: postgres.url,
    script,
    main,
    config,
  });
  const { nodes, provider } = cluster;
  const url = await startAdapter([process.execPath, main, 'adapter', 'anthropic', '--model', MODEL], provider.env);
  await nodes[0].clients().host.registerAdapter({ name: REMOTE_MODEL, url, token: ADAPTER_TOKEN });
  const connections = nodes.map(({ connection }) => connection);
  const load = await startLoad(seed, { client: join(root, 'dist/client-ts/src/node.js'), connections });

  const struck = await strikeFaults(plan, load, (random) => ({
    node: random.pick(nodes),
    caller: random.pick(load.callers),
    postgres,
  }));
  await load.finish(patienceMs);

  const evidence = await gatherEvidence(cluster, load, served, notes);
  return { ...check(evidence), struck };
}

/** Spreads the faults over the runs, and resolves to those that struck once everything has healed. */
async function strikeFaults(plan: Plan, { jobs }: Load, pickTargets: (random: Random) => Targets) {
  const { seed, kinds = Object.keys(faults) as FaultName[] } = plan;
  const struck: FaultName[] = [];
  const healing = new Map<unknown, Promise<unknown>>();
  const warmUp = jobs.length;
  let idleRounds = 0;
  // A fault that finds nothing to strike comes again, up to a point.
  const lacksKind = (i: number) => i < 3 * plan.faults && new Set(struck).size < kinds.length;
  for (
    let i = 0;
    struck.length < plan.faults || lacksKind(i) || (jobs.length - warmUp < plan.runs && idleRounds < 10);
    i++
  ) {
    // Every kind comes once before any comes again.
    const name = randomOf(seed, 'deck', Math.floor(i / kinds.length)).shuffled(kinds)[i % kinds.length];
    const random = randomOf(seed, 'fault', i);
    const targets = pickTargets(random);
    const target = targets[faults[name].on];
    const before = jobs.length;
    const due = () => jobs.length - warmUp >= (i * plan.runs) / plan.faults;
    // Faults overlap, but each target has one at a time.
    await Promise.all([sleep(random.between(300, 1000)), vi.waitUntil(due, 4000).catch(() => {}), healing.get(target)]);
    idleRounds = jobs.length > before ? 0 : idleRounds + 1;
    const strike = faults[name].strike(targets, random);
    healing.set(
      target,
      strike.then((hit) => hit !== false && struck.push(name)),
    );
    if (i % 25 === 24) console.log(`${struck.length} faults, ${jobs.length} runs`);
  }
  await Promise.all(healing.values());
  return struck;
}
