/** Lets one reader sleep until there may be something to send, or a heartbeat is due. */
export class Wakeup {
  private resume?: () => void;
  private rung = false;
  private silent = false;
  private readonly timer: NodeJS.Timeout;

  constructor(heartbeatMs: number) {
    // Early, so that the promised interval holds on a busy node too.
    this.timer = setTimeout(() => {
      this.silent = true;
      this.ring();
    }, heartbeatMs * 0.8).unref();
  }

  /** Nothing has been sent for a heartbeat's length. */
  get heartbeatDue(): boolean {
    return this.silent;
  }

  readonly ring = (): void => {
    if (this.rung) return;
    this.rung = true;
    // After this turn's I/O, so that deltas and commits that arrive together leave together.
    if (this.resume) setImmediate(this.resume);
    this.resume = undefined;
  };

  async wait(): Promise<void> {
    if (!this.rung) {
      await new Promise<void>((resolve) => {
        this.resume = resolve;
      });
    }
    this.rung = false;
  }

  noteSent(): void {
    this.silent = false;
    this.timer.refresh();
  }

  stop(): void {
    clearTimeout(this.timer);
  }
}
