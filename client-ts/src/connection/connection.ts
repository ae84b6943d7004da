import type { CallOptions } from '@connectrpc/connect';
import { FencelineError, isTransient } from '../errors.js';
import type { Link, UnaryCall } from './link.js';
import { plainLink } from './plain-link.js';
import { platform } from './platform.js';
import { addressOf, type RunServices, runServices, type ServerOptions, transportTo } from './services.js';
import { defaultHeartbeatMs, missedBeats } from './watchdog.js';

export interface ConnectionOptions extends ServerOptions {
  /** `false` makes one RPC per call, even where the `Exchange` stream is available. */
  readonly exchange?: boolean;
  /** How long to keep trying once a server that has answered goes away. Defaults to five minutes. */
  readonly reconnectTimeoutMs?: number;
}

/** The failures of one request so far. */
export interface Outage {
  failures: number;
  readonly since: number;
}

export const newOutage = (): Outage => ({ failures: 0, since: performance.now() });

const firstDelayMs = 50;
const longestDelayMs = 2000;
/** A server that has never answered gets only enough tries to get past a reset connection. */
const firstContact = { failures: 3, timeoutMs: 1000 };
const slowestUploadBytesPerMs = 32;

/** One caller's way to a server, and its policy for trying again. */
export class Connection {
  /** Learnt from the server. */
  heartbeatMs = defaultHeartbeatMs;
  /** Whether the server has ever answered. */
  reached = false;
  #route: { name: string; services: RunServices; link: Link } | undefined;

  constructor(private readonly options: ConnectionOptions) {}

  get link(): Link {
    return this.#resolve().link;
  }

  /** How long to wait for the first reply to a request of about this size. */
  patienceMs(bytes: number): number {
    return missedBeats * this.heartbeatMs + bytes / slowestUploadBytesPerMs;
  }

  /** Makes a call of a run, through outages. */
  send(call: UnaryCall, bytes = 0): Promise<void> {
    return this.#retry(this.link, (link, failures) => sendOnce(link, call, this.patienceMs(bytes) * (failures + 1)));
  }

  /** Makes a call that is not worth keeping the process alive through an outage. Never rejects. */
  async offer(call: UnaryCall): Promise<void> {
    await sendOnce(this.link, call, this.patienceMs(0)).catch(() => {});
  }

  /** Makes any RPC that is safe to repeat, through outages. Rejects with a `FencelineError`. */
  async call<T>(rpc: (services: RunServices, options: CallOptions) => Promise<T>, bytes = 0): Promise<T> {
    return this.#retry(this.#resolve().services, (services, failures) =>
      rpc(services, { timeoutMs: Math.ceil(this.patienceMs(bytes) * (failures + 1)) }),
    );
  }

  /** Counts a failure and returns the wait before the next try, or the error to give up with. */
  afterFailure(error: FencelineError, outage: Outage): number | FencelineError {
    if (error.code !== 'unreachable' && error.code !== 'unauthenticated') this.reached = true;
    const elapsedMs = performance.now() - outage.since;
    outage.failures++;
    const spent = this.reached
      ? elapsedMs >= (this.options.reconnectTimeoutMs ?? 300_000)
      : outage.failures >= firstContact.failures || elapsedMs >= firstContact.timeoutMs;
    if (spent || !isTransient(error)) return this.#giveUp(error);
    const delayMs = Math.min(firstDelayMs * 2 ** (outage.failures - 1), longestDelayMs);
    return (error.retryAfterMs ?? 0) + delayMs * (0.5 + Math.random() / 2);
  }

  async #retry<Via, T>(via: Via, attempt: (via: Via, failures: number) => Promise<T>): Promise<T> {
    let outage: Outage | undefined;
    for (;;) {
      try {
        const value = await attempt(via, outage?.failures ?? 0);
        this.reached = true;
        return value;
      } catch (error) {
        outage ??= newOutage();
        const next = this.afterFailure(FencelineError.from(error), outage);
        if (typeof next !== 'number') throw next;
        await new Promise((resolve) => setTimeout(resolve, next));
      }
    }
  }

  #giveUp(error: FencelineError): FencelineError {
    const server = this.#route?.name ?? 'the server';
    // The connection file may be written after this, so the next request reads it again.
    if (!this.reached) this.#route = undefined;
    if (error.code !== 'unreachable') return error;
    const message = this.reached
      ? `Lost ${server} (${error.message}). Runs that it accepted go on, and can be attached to again.`
      : `Cannot reach ${server} (${error.message}). ${platform.connectAdvice}`;
    return new FencelineError('unreachable', message, {}, { cause: error.cause });
  }

  #resolve(): { services: RunServices; link: Link } {
    if (this.#route) return this.#route;
    const { transport, exchange = true } = this.options;
    const address = addressOf(this.options);
    const services = runServices(transportTo(address, transport));
    const plain = plainLink(services.agents);
    const link = (exchange && !transport && platform.exchange?.(address, plain)) || plain;
    this.#route = {
      name: transport ? 'the Fenceline server' : `the Fenceline server at ${address.url}`,
      services,
      link,
    };
    return this.#route;
  }
}

const sendOnce = (link: Link, call: UnaryCall, patienceMs: number): Promise<void> =>
  new Promise((resolve, reject) => {
    link.send(call, { frame() {}, end: (error) => (error ? reject(error) : resolve()) }, patienceMs);
  });
