import { type Connection, newOutage, type Outage } from '../connection/connection.js';
import type { Sink, StreamCall } from '../connection/link.js';
import { FencelineError } from '../errors.js';
import type { RunFrame } from '../gen/fenceline/v1/agent_pb.js';

export interface FrameListener {
  frame(frame: RunFrame): void;
  /** The stream is lost for good. */
  failed(error: FencelineError): void;
}

/** A stream that breaks sooner than this after its acceptance, with no event, has not ended an outage. */
const steadyMs = 1000;

/** A run's frames, across any number of connections. The opening call is repeated until it is accepted. */
export class Follower implements Sink {
  /** The run's last event has arrived. */
  complete = false;
  #runId = '';
  #cursor = '';
  #outage: Outage | undefined;
  #acceptedAt: number | undefined;
  #closed = false;
  #cancel: (() => void) | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly opening: StreamCall,
    private readonly openingBytes: number,
    private readonly listener: FrameListener,
  ) {}

  open(): void {
    const { connection } = this;
    const [call, bytes] = this.#runId ? [this.#resumption(), 0] : [this.opening, this.openingBytes];
    this.#cancel = connection.link.send(call, this, connection.patienceMs(bytes) * (this.#outage ? 2 : 1));
  }

  close(): void {
    this.#closed = true;
    // A complete stream ends by itself, which leaves its connection fit for reuse.
    if (!this.complete) this.#cancel?.();
  }

  frame(frame: RunFrame): void {
    const { kind, cursor } = frame;
    if (kind.case === 'event') {
      this.#cursor = cursor;
      this.#outage = undefined;
      this.complete = kind.value.kind.case === 'done' || kind.value.kind.case === 'error';
    } else if (kind.case === 'accepted') {
      this.#runId = kind.value.runId;
      this.#acceptedAt = performance.now();
      this.connection.reached = true;
      this.connection.heartbeatMs = kind.value.heartbeatMs || this.connection.heartbeatMs;
    }
    this.listener.frame(frame);
  }

  end(error?: FencelineError): void {
    if (this.#closed) return;
    // A server that sheds load should not get the same new run again; its caller decides.
    const shed = error?.code === 'overloaded' && this.opening.case === 'runAgent' && !this.#runId && !this.#outage;
    const steady = this.#acceptedAt !== undefined && performance.now() - this.#acceptedAt > steadyMs;
    if (steady || !this.#outage) this.#outage = newOutage();
    this.#acceptedAt = undefined;
    const cause = error ?? new FencelineError('unreachable', 'the stream ended before the run');
    const next = shed ? cause : this.connection.afterFailure(cause, this.#outage);
    if (typeof next !== 'number') {
      this.listener.failed(next);
      return;
    }
    const timer = setTimeout(() => this.#reopen(), next);
    this.#cancel = () => clearTimeout(timer);
  }

  #reopen(): void {
    try {
      this.open();
    } catch (error) {
      this.listener.failed(FencelineError.from(error));
    }
  }

  #resumption(): StreamCall {
    const { executorId, provider } = this.opening.value;
    const value = { runId: this.#runId, after: this.#cursor, executorId, provider, reconnecting: true };
    return { case: 'watchRun', value };
  }
}
