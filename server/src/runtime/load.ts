import { Refusal } from '../errors.js';
import type { Limits } from '../limits.js';
import type { Drivers } from './drivers.js';

const RETRY_AFTER_MS = 1000;

/** A message up to this size is never shed, so that aborts and tool results pass in any flood. */
const SMALL_BYTES = 64 * 1024;

/** A number for each tenant. */
class Tally {
  total = 0;
  private readonly counts = new Map<string, number>();

  of(tenant: string): number {
    return this.counts.get(tenant) ?? 0;
  }

  add(tenant: string, change: number): void {
    const count = this.of(tenant) + change;
    this.total += change;
    if (count === 0) this.counts.delete(tenant);
    else this.counts.set(tenant, count);
  }
}

/** What callers are using of this node. Only new work is shed, so a run that was accepted finishes. */
export class Load {
  /** Runs' streams, and Exchanges. */
  readonly streams = new Tally();
  /** Of the requests that are being read or answered. */
  bufferedBytes = 0;
  /** Admitted, and not yet counted as a stream or a run. */
  private readonly joining = new Tally();
  private readonly starting = new Tally();

  constructor(private readonly limits: Limits) {}

  admitStream(tenant: string): void {
    const open = this.streams.of(tenant) + this.joining.of(tenant);
    if (open >= this.limits.streamsPerTenant) throw this.overloaded('streamsPerTenant');
  }

  /** Admits a stream, and holds its place and that of its new `runs` while it opens. */
  async opening<T>(tenant: string, runs: 0 | 1, open: () => Promise<T>): Promise<T> {
    this.admitStream(tenant);
    this.joining.add(tenant, 1);
    this.starting.add(tenant, runs);
    try {
      return await open();
    } finally {
      this.joining.add(tenant, -1);
      this.starting.add(tenant, -runs);
    }
  }

  /** A waiting run has no owner, so it does not count. */
  admitRun(tenant: string, drivers: Drivers): void {
    const { runsPerNode, runsPerTenant } = this.limits;
    if (drivers.size + this.starting.total < Math.min(runsPerNode, runsPerTenant)) return;
    let all = this.starting.total;
    let own = this.starting.of(tenant);
    for (const { holding, log } of drivers.all()) {
      all += Number(holding);
      own += Number(holding && log.tenant === tenant);
    }
    if (own >= runsPerTenant) throw this.overloaded('runsPerTenant');
    if (all >= runsPerNode) throw this.overloaded('runsPerNode');
  }

  /** Takes room for more of a request that has `held` bytes. One request alone always fits. */
  buffer(held: number, more: number): void {
    const alone = this.bufferedBytes === held;
    if (held + more > SMALL_BYTES && !alone && this.bufferedBytes + more > this.limits.bufferedBytes) {
      throw this.overloaded('bufferedBytes');
    }
    this.bufferedBytes += more;
  }

  private overloaded(limit: keyof Limits): Refusal {
    const message = `This node is at its ${limit} limit of ${this.limits[limit]}; try again shortly`;
    return new Refusal('overloaded', message, { limit, retryAfterMs: RETRY_AFTER_MS });
  }
}
