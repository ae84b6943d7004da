interface Waiter<In, Out> {
  readonly item: In;
  resolve(result: Out | PromiseLike<Out>): void;
  reject(error: unknown): void;
}

export interface BatcherOptions<In, Out> {
  /** Returns one result for each item, in order. A result may be a promise. */
  run(items: In[]): Promise<(Out | Promise<Out>)[]>;
  /** Items gather behind the batch in flight, unless it is slow: then up to this many overlap. */
  readonly maxInFlight: number;
  /** A batch closes once its items weigh this much. */
  readonly maxWeight: number;
  weigh(item: In): number;
}

const SLOW_MS = 10;

/** Lets many runs share one query. An item only ever joins a query that starts after it arrived. */
export class Batcher<In, Out> {
  private waiting: Waiter<In, Out>[] = [];
  private inFlight = 0;
  private scheduled = false;
  /** Set while the latest batch is in flight and not yet slow. */
  private patience?: NodeJS.Timeout;

  constructor(private readonly options: BatcherOptions<In, Out>) {}

  add(item: In): Promise<Out> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ item, resolve, reject });
      this.schedule();
    });
  }

  private schedule(): void {
    if (this.scheduled || this.waiting.length === 0) return;
    if (this.patience || this.inFlight >= this.options.maxInFlight) return;
    this.scheduled = true;
    // After this turn's I/O, so that everything it woke joins in.
    setImmediate(() => void this.flush());
  }

  private async flush(): Promise<void> {
    const batch = this.take();
    this.scheduled = false;
    this.inFlight++;
    const patience = setTimeout(() => this.stopWaitingFor(patience), SLOW_MS);
    this.patience = patience;
    try {
      const results = await this.options.run(batch.map(({ item }) => item));
      for (const [i, waiter] of batch.entries()) waiter.resolve(results[i] as Out);
    } catch (error) {
      for (const waiter of batch) waiter.reject(error);
    }
    this.inFlight--;
    this.stopWaitingFor(patience);
  }

  private stopWaitingFor(patience: NodeJS.Timeout): void {
    clearTimeout(patience);
    if (this.patience === patience) this.patience = undefined;
    this.schedule();
  }

  private take(): Waiter<In, Out>[] {
    let weight = 0;
    const last = this.waiting.findIndex(({ item }) => {
      weight += this.options.weigh(item);
      return weight >= this.options.maxWeight;
    });
    return this.waiting.splice(0, last < 0 ? this.waiting.length : last + 1);
  }
}
