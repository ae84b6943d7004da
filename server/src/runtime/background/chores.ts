/** The polling that makes every notification optional. */

import { databaseUnavailable } from '../../store/database.js';
import { readHeads } from '../../store/entries.js';
import {
  type DueSession,
  findDueSessions,
  findOwnedSessions,
  forgetDeadNodes,
  leaseUnknownOwners,
} from '../../store/nodes.js';
import type { Drivers } from '../drivers.js';
import type { Lease } from './lease.js';
import type { Chore } from './repeat.js';

const CLAIMS_AT_ONCE = 64;

/** Takes the sessions whose wait is over or whose owner has died. */
export function claimDueSessions(drivers: Drivers, lease: Lease): Chore {
  const { node } = drivers;
  let backlog = false;
  return {
    name: 'Claiming sessions',
    pauseMs: () => (backlog ? 5 : Math.min(200, node.timing.leaseMs / 10)),
    async run() {
      backlog = false;
      if (node.draining) return;
      const { agentNames } = node.catalog;
      const due = await findDueSessions(node.database, Date.now(), lease.mayTakeOver, CLAIMS_AT_ONCE, agentNames);
      const claimed = await claim(drivers, due);
      backlog = claimed >= CLAIMS_AT_ONCE;
    },
  };
}

/** Takes up any session that this node owns but, after a fault, is not driving. */
export function adoptOwnedSessions(drivers: Drivers): Chore {
  const { node } = drivers;
  return {
    name: 'Adopting sessions',
    pauseMs: () => node.timing.leaseMs,
    async run() {
      const owned = await findOwnedSessions(node.database, node.id);
      await claim(
        drivers,
        owned.filter(({ tenant, id }) => !drivers.find(tenant, id)?.holding),
      );
      await leaseUnknownOwners(node.database, node.timing.leaseMs);
      await forgetDeadNodes(node.database);
    },
  };
}

/** Notices what other nodes appended to the sessions that this one owns or streams. */
export function pollHeads(drivers: Drivers): Chore {
  const { node } = drivers;
  return {
    name: 'Polling sessions',
    pauseMs: () => (node.peers.present ? 100 : 1000),
    async run() {
      const quiet = [...drivers.all()].filter(({ busy, log }) => !busy && log.exists);
      if (quiet.length === 0) return;
      const keys = quiet.map(({ log }) => log.key);
      const heads = await readHeads(node.database, keys);
      for (const [i, { log }] of quiet.entries()) {
        const head = heads.get(keys[i] ?? '');
        // The driver may have gone idle while the query ran.
        if (head === undefined || head > log.state.head) drivers.find(log.tenant, log.id)?.catchUp();
      }
    },
  };
}

/** Ends the streams of a node that is cut off, whose heartbeats would keep callers from the runs' new owners. */
export function releaseStreams(drivers: Drivers, lease: Lease): Chore {
  return {
    name: 'Releasing streams',
    pauseMs: () => drivers.node.timing.leaseMs / 5,
    async run() {
      if (lease.lapsed) for (const { audience } of drivers.all()) audience.fail(databaseUnavailable());
    },
  };
}

/** Asks again for relayed deltas, in case a request or a piece was lost. */
export function renewRelays(drivers: Drivers): Chore {
  return {
    name: 'Renewing relays',
    pauseMs: () => 1000,
    async run() {
      for (const driver of drivers.all()) driver.audience.askForRelay();
    },
  };
}

/** Resolves to how many sessions were looked at without a fault; the drivers log the rest. */
async function claim(drivers: Drivers, sessions: readonly DueSession[]): Promise<number> {
  const results = await Promise.allSettled(
    sessions.map(({ tenant, id, owner }) =>
      drivers.use(tenant, id, (driver) => {
        driver.catchUp(owner ?? undefined);
        return driver.sync();
      }),
    ),
  );
  return results.filter(({ status }) => status === 'fulfilled').length;
}
