import type { AgentEvent } from '../events.js';

/** Holds a run's events until they are read. Leaving a loop over it loses nothing: the next loop goes on from there. */
export class EventQueue implements AsyncIterator<AgentEvent, undefined> {
  #incoming: AgentEvent[] = [];
  /** Newest first, so that taking the oldest moves nothing. */
  #outgoing: AgentEvent[] = [];
  #readers: ((result: IteratorResult<AgentEvent> | Promise<IteratorResult<AgentEvent>>) => void)[] = [];
  #ended = false;
  #error: Error | undefined;

  push(event: AgentEvent): void {
    const reader = this.#readers.shift();
    if (reader) reader({ done: false, value: event });
    else this.#incoming.push(event);
  }

  /** Readers get the events that are left, then the error, if any. Only the first call counts. */
  end(error?: Error): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#error = error;
    for (const reader of this.#readers.splice(0)) reader(this.next());
  }

  next(): Promise<IteratorResult<AgentEvent, undefined>> {
    if (this.#outgoing.length === 0) [this.#outgoing, this.#incoming] = [this.#incoming.reverse(), this.#outgoing];
    const value = this.#outgoing.pop();
    if (value) return Promise.resolve({ done: false, value });
    if (!this.#ended) return new Promise((resolve) => this.#readers.push(resolve));
    return this.#error ? Promise.reject(this.#error) : Promise.resolve({ done: true, value: undefined });
  }
}
