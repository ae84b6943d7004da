import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Trace } from './trace.js';

const POLL_MS = 10;
/** How long the runner watches for something that must not happen. */
const QUIET_MS = 250;

/** One run of one case: its trace, its lifetime and what it must clean up. */
export class Trial {
  readonly trace = new Trace();
  /** What the case is waiting for, which explains a timeout. */
  awaiting: string | undefined;
  readonly #ended = new AbortController();
  readonly #cleanups: (() => unknown)[] = [];

  constructor() {
    setMaxListeners(0, this.signal);
  }

  /** Aborted when the case ends, which drops every call that it left open. */
  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  /** Runs after the case however it ends, in the order given. */
  defer(cleanup: () => unknown): void {
    this.#cleanups.push(cleanup);
  }

  /** Resolves with the first truthy result of `look`. The case's timeout bounds the wait. */
  async until<T>(what: string, look: () => T | Promise<T>): Promise<NonNullable<T>> {
    this.awaiting = what;
    for (let pauseMs = POLL_MS; ; pauseMs = Math.min(pauseMs + 2, 200)) {
      const found = await look();
      if (found) {
        this.awaiting = undefined;
        return found;
      }
      await this.pause(pauseMs);
    }
  }

  /** Says whether `holds` comes true in time. */
  async within(ms: number, holds: () => boolean): Promise<boolean> {
    const deadline = performance.now() + ms;
    while (!holds() && performance.now() < deadline) await this.pause(POLL_MS);
    return holds();
  }

  pause(ms: number = QUIET_MS): Promise<void> {
    return sleep(ms, undefined, { signal: this.signal });
  }

  /** Returns the errors of the cleanups that failed. */
  async end(): Promise<unknown[]> {
    this.#ended.abort();
    const errors: unknown[] = [];
    for (let cleanup = this.#cleanups.shift(); cleanup; cleanup = this.#cleanups.shift()) {
      try {
        await cleanup();
      } catch (error) {
        errors.push(error);
      }
    }
    return errors;
  }
}

/** A promise that something else settles. */
export interface Gate {
  readonly opened: Promise<void>;
  open(): void;
}

export function gate(): Gate {
  let open = (): void => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { opened, open };
}
