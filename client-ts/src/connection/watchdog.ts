import { FencelineError } from '../errors.js';

/** A connection is given up after missing about this many heartbeats. */
export const missedBeats = 3;

/** Assumed until a server has named its own. */
export const defaultHeartbeatMs = 10_000;

/**
 * Notices a silent connection. It counts ticks instead of reading a clock, so feeding it is one store, and a
 * process that was busy or suspended gets to read its sockets before it blames them.
 */
export class Watchdog {
  #missed = 0;
  #heartbeatMs = 0;
  #timer: ReturnType<typeof setInterval> | undefined;

  constructor(private readonly onSilence: (error: FencelineError) => void) {}

  /** Starts watching, or changes the pace. */
  expect(heartbeatMs: number): void {
    if (heartbeatMs === this.#heartbeatMs) return;
    this.stop();
    this.#heartbeatMs = heartbeatMs;
    this.#timer = setInterval(() => {
      if (++this.#missed < missedBeats) return;
      this.stop();
      this.onSilence(new FencelineError('unreachable', 'the connection fell silent'));
    }, heartbeatMs);
  }

  feed(): void {
    this.#missed = 0;
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#missed = this.#heartbeatMs = 0;
  }
}
