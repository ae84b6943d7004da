import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Appender } from '../store/append.js';
import { Batcher } from '../store/batcher.js';
import { type Database, databaseUnavailable, untilAvailable } from '../store/database.js';
import { readHeads } from '../store/entries.js';
import { endAllLeases, endLease } from '../store/nodes.js';
import { adoptOwnedSessions, claimDueSessions, pollHeads, releaseStreams, renewRelays } from './background/chores.js';
import { Lease } from './background/lease.js';
import { Peers } from './background/peers.js';
import { type Chore, repeat } from './background/repeat.js';
import { enforceRetention, sweepArtifacts } from './background/sweeps.js';
import { Drivers } from './drivers.js';
import { Load } from './load.js';
import { type Node, stopping } from './node.js';

export type RuntimeOptions = Pick<
  Node,
  'database' | 'catalog' | 'limits' | 'timing' | 'logger' | 'observer' | 'publicUrl'
> & {
  /** Sessions idle for this long are deleted. Unset keeps them all. */
  readonly retentionDays?: number;
};

/** One node's life: its lease, its drivers and its background chores. */
export class Runtime {
  readonly node: Node;
  readonly drivers: Drivers;
  private readonly lease: Lease;
  private readonly drainStarted = new AbortController();
  private readonly stopped = new AbortController();
  private readonly chores: Promise<void>[] = [];
  private readonly sweeps: Chore[];
  private starting?: Promise<void>;

  constructor({ retentionDays, ...options }: RuntimeOptions) {
    const { database } = options;
    const id = randomBytes(8).toString('hex');
    const shared = {
      appender: new Appender(database),
      load: new Load(options.limits),
      logger: options.logger.child({ node: id }),
      peers: new Peers(id, database),
      readHead: sharedHeadReader(database),
    };
    this.node = { ...options, ...shared, id, draining: false };
    this.drivers = new Drivers(this.node);
    this.lease = new Lease(this.node);
    this.sweeps = [sweepArtifacts(this.drivers)];
    if (retentionDays && retentionDays > 0) this.sweeps.push(enforceRetention(this.drivers, retentionDays));
    // Every open Exchange listens, and every chore.
    setMaxListeners(0, this.draining, this.stopped.signal);
  }

  /** Fires when the node stops taking calls. */
  get draining(): AbortSignal {
    return this.drainStarted.signal;
  }

  get ready(): boolean {
    return !this.node.draining && this.lease.reachable;
  }

  /** The database has been out of reach for so long that callers should try another node. */
  get cutOff(): boolean {
    return this.lease.lapsed;
  }

  /** Refuses at once what would otherwise hang. */
  requireReady(): void {
    if (this.node.draining) throw stopping();
    if (!this.lease.reachable) throw databaseUnavailable();
  }

  /** Joins the cluster and begins to resume runs. Calling it again does nothing more. */
  start(): Promise<void> {
    this.starting ??= this.join();
    return this.starting;
  }

  /** Repeats a chore until the node stops. */
  schedule(chore: Chore): void {
    this.chores.push(repeat(chore, this.node.logger, this.stopped.signal));
  }

  /** Sends streams elsewhere, lets work in flight finish for up to `drainMs`, and hands every run over. */
  async drain(): Promise<void> {
    const { node, drivers } = this;
    node.draining = true;
    this.drainStarted.abort();
    for (const driver of drivers.all()) {
      driver.audience.fail(stopping());
      driver.wake();
    }
    const deadline = Date.now() + node.timing.drainMs;
    while ([...drivers.all()].some(({ holding, busy }) => holding || busy) && Date.now() < deadline) await sleep(10);
    for (const driver of drivers.all()) driver.effects.abandon();
    this.stopped.abort();
    // A renewal in flight would bring the lease back.
    await Promise.race([Promise.all(this.chores), sleep(2000, undefined, { ref: false })]);
    await endLease(node.database.reserved, node.id).catch(() => {});
  }

  private async join(): Promise<void> {
    const { node, drivers, lease } = this;
    if (!node.database.shared) await endAllLeases(node.database);
    await untilAvailable(node.database, () => lease.run());
    node.peers.listen(drivers);
    const polling = node.database.shared
      ? [pollHeads(drivers), renewRelays(drivers), releaseStreams(drivers, lease)]
      : [];
    for (const chore of [
      lease,
      claimDueSessions(drivers, lease),
      adoptOwnedSessions(drivers),
      ...polling,
      ...this.sweeps,
    ])
      this.schedule(chore);
  }
}

function sharedHeadReader(database: Database): Node['readHead'] {
  const batcher = new Batcher<string, number | undefined>({
    async run(keys) {
      const heads = await untilAvailable(database, () => readHeads(database, keys));
      return keys.map((key) => heads.get(key));
    },
    maxInFlight: 2,
    maxWeight: 1024,
    weigh: () => 1,
  });
  return (key) => batcher.add(key);
}
