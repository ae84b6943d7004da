import { renewLease } from '../../store/nodes.js';
import type { Node } from '../node.js';
import type { Chore } from './repeat.js';

const RENEWALS_PER_LEASE = 5;
const RETRY_MS = 100;

/** This node's claim to be alive. */
export class Lease implements Chore {
  readonly name = 'Renewing the lease';
  /** Renewals that have failed since the last that worked. */
  private failures = 0;
  private renewedAt = Number.NEGATIVE_INFINITY;
  private unbrokenSince = 0;

  constructor(private readonly node: Node) {}

  /** One failure is no outage: a stall of this process can time a query out. */
  get reachable(): boolean {
    return this.failures < 2;
  }

  /**
   * Only after a whole lease of its own unbroken renewals may a node conclude that another is dead.
   * Before that, the other may merely have shared its outage.
   */
  get mayTakeOver(): boolean {
    const { database, timing } = this.node;
    if (!database.shared) return true;
    return this.healthy && this.isRecent(performance.now()) && this.renewedAt - this.unbrokenSince >= timing.leaseMs;
  }

  /** It has failed to renew for so long that others may have taken its runs. */
  get lapsed(): boolean {
    return !this.healthy && performance.now() - this.renewedAt > this.node.timing.leaseMs;
  }

  pauseMs(): number {
    return this.healthy ? this.node.timing.leaseMs / RENEWALS_PER_LEASE : RETRY_MS;
  }

  async run(): Promise<void> {
    const { id, database, timing, peers, logger, catalog } = this.node;
    try {
      peers.present = (await renewLease(database.reserved, id, timing.leaseMs, catalog.agentNames)) > 0;
    } catch (error) {
      if (++this.failures === 2) logger.warn({ err: (error as Error).cause ?? error }, 'The database is unreachable');
      throw error;
    }
    const now = performance.now();
    if (!this.reachable) logger.info('The database is back');
    if (!this.healthy || !this.isRecent(now)) this.unbrokenSince = now;
    this.failures = 0;
    this.renewedAt = now;
  }

  private get healthy(): boolean {
    return this.failures === 0;
  }

  /** A longer gap is a stall of the database or of this process, which others may have shared. */
  private isRecent(now: number): boolean {
    return now - this.renewedAt < this.node.timing.leaseMs * 0.6;
  }
}
