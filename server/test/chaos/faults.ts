import { setTimeout as sleep } from 'node:timers/promises';
import { vi } from 'vitest';
import type { ClusterNode } from '../cluster/rig/cluster.js';
import type { Moment } from '../cluster/rig/database-link.js';
import type { startPostgres } from '../support/postgres.js';
import type { Caller } from './load.js';
import type { Random } from './random.js';

export const LEASE_MS = 1500;

export interface Targets {
  readonly node: ClusterNode;
  readonly caller: Caller;
  readonly postgres: Awaited<ReturnType<typeof startPostgres>>;
}

/** Strikes one target, and resolves once that is whole again. */
interface Fault {
  readonly on: keyof Targets;
  strike(targets: Targets, random: Random): Promise<unknown>;
}

const pastTheLease = (random: Random) => sleep(random.between(LEASE_MS * 1.5, LEASE_MS * 2.5));

const restart = (signal: NodeJS.Signals): Fault => ({
  on: 'node',
  async strike({ node }) {
    await node.stop(signal);
    // A node that starts while Postgres is down exits, and its supervisor tries again.
    await vi.waitFor(node.start, { timeout: 120_000, interval: 200 });
  },
});

const breakCommit = (moment: Moment): Fault => ({
  on: 'node',
  async strike({ node }) {
    // A node that no caller is connected to commits nothing, so its callers are made to come back.
    const nudge = setInterval(node.balancer.cut, 2000);
    const broken = await Promise.race([node.link.breakCommit(moment).then(() => true), sleep(10_000, false)]);
    clearInterval(nudge);
    return broken;
  },
});

/** A fault that resolves to `false` found nothing to strike, and is not counted. */
export const faults = {
  'kill -9': restart('SIGKILL'),
  SIGTERM: restart('SIGTERM'),
  'SIGSTOP past the lease': {
    on: 'node',
    async strike({ node }, random) {
      node.signal('SIGSTOP');
      await pastTheLease(random);
      node.signal('SIGCONT');
    },
  },
  'node cut off from Postgres': {
    on: 'node',
    async strike({ node: { link } }, random) {
      link.down = true;
      link.cut();
      await pastTheLease(random);
      link.down = false;
    },
  },
  'Postgres crash': {
    on: 'postgres',
    async strike({ postgres }) {
      await postgres.stop('SIGQUIT');
      await postgres.start();
    },
  },
  'cut database connections': { on: 'node', strike: async ({ node }) => node.link.cut() },
  'cut caller connections': { on: 'node', strike: async ({ node }) => node.balancer.cut() },
  'lost commit': breakCommit('before'),
  'lost commit reply': breakCommit('after'),
  'killed caller': {
    on: 'caller',
    async strike({ caller }) {
      await caller.kill();
      await caller.start();
    },
  },
} satisfies Record<string, Fault>;

export type FaultName = keyof typeof faults;
