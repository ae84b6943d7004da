import { LRUCache } from 'lru-cache';
import { Driver } from './driver.js';
import type { Node } from './node.js';

/** An idle session is kept briefly, so that a quick next input need not fold its log again. */
const LINGER = { max: 256, ttl: 10_000, ttlAutopurge: true, maxSize: 8_000_000 };
const SHORT_LOG_ENTRIES = 64;

/** At most one driver for each session on this node. */
export class Drivers {
  private readonly active = new Map<string, Driver>();
  private readonly lingering = new LRUCache<string, Driver>({
    ...LINGER,
    sizeCalculation: ({ log }) => 1 + (log.state.history?.weight ?? 0),
  });

  constructor(readonly node: Node) {}

  /** The drivers that own their session, have a stream or are being used. */
  all(): IterableIterator<Driver> {
    return this.active.values();
  }

  get size(): number {
    return this.active.size;
  }

  find(tenant: string, id: string): Driver | undefined {
    return this.active.get(nameOf(tenant, id));
  }

  /** Drops what is remembered of an idle session that has been deleted. */
  forget(tenant: string, id: string): void {
    this.lingering.delete(nameOf(tenant, id));
  }

  /** Lends the session's driver. Its view may be stale or not yet loaded. */
  async use<T>(tenant: string, id: string, work: (driver: Driver) => T | Promise<T>): Promise<T> {
    const driver = this.find(tenant, id) ?? this.activate(tenant, id);
    driver.users++;
    try {
      return await work(driver);
    } finally {
      driver.users--;
      if (driver.idle) this.retire(driver);
    }
  }

  private activate(tenant: string, id: string): Driver {
    const name = nameOf(tenant, id);
    const driver = this.lingering.get(name) ?? new Driver(this.node, tenant, id, (idle) => this.retire(idle));
    this.lingering.delete(name);
    this.active.set(name, driver);
    return driver;
  }

  private retire(driver: Driver): void {
    const { tenant, id, state } = driver.log;
    const name = nameOf(tenant, id);
    if (this.active.get(name) !== driver) return;
    this.active.delete(name);
    // Most sessions with one finished turn never get a second, and a short log is cheap to fold.
    if (state.run || state.turns > 1 || state.head > SHORT_LOG_ENTRIES) this.lingering.set(name, driver);
  }
}

const nameOf = (tenant: string, id: string): string => `${id} ${tenant}`;
