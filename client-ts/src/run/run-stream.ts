import type { AgentEvent } from '../events.js';
import type { EventQueue } from './event-queue.js';
import type { RunResult } from './result.js';
import type { Run } from './run.js';

/** A run as its caller sees it: iterate for its events, await for its result, or both in any order. */
export class RunStream<Output = unknown> implements AsyncIterable<AgentEvent>, PromiseLike<RunResult<Output>> {
  readonly #run: Run<Output>;
  readonly #events: EventQueue;

  constructor(run: Run<Output>, events: EventQueue) {
    this.#run = run;
    this.#events = events;
  }

  /** Resolves once the server has recorded the run. */
  get runId(): Promise<string> {
    return this.#run.accepted.then(({ runId }) => runId);
  }

  get sessionId(): Promise<string> {
    return this.#run.accepted.then(({ sessionId }) => sessionId);
  }

  /** Rejects with a `FencelineError` if the run was refused, failed, or was detached from. */
  result(): Promise<RunResult<Output>> {
    return this.#run.result;
  }

  /** Stops the run, which then ends with the stop reason `aborted`. */
  abort(): void {
    this.#run.abort();
  }

  /**
   * Stops following the run, which goes on. Tools that have started finish and deliver their results, and the run is
   * then free for another process. Resolves at that point, and never rejects.
   */
  detach(): Promise<void> {
    return this.#run.detach();
  }

  /** Ends after `done` or `error`, and throws only if neither can come. Leaving the loop does not stop the run. */
  [Symbol.asyncIterator](): AsyncIterator<AgentEvent> {
    return this.#events;
  }

  // biome-ignore lint/suspicious/noThenProperty: awaiting a stream gives its result
  then<A = RunResult<Output>, B = never>(
    onResult?: ((result: RunResult<Output>) => A | PromiseLike<A>) | null,
    onError?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    return this.#run.result.then(onResult, onError);
  }
}
