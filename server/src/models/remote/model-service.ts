import type { MessageInitShape } from '@bufbuild/protobuf';
import { status } from '@grpc/grpc-js';
import { LRUCache } from 'lru-cache';
import {
  type CancelRequest,
  type GetInfoRequest,
  type GetInfoResponseSchema,
  type LookupRequest,
  type LookupResponseSchema,
  LookupStatus,
  type ModelChunk,
  type Part,
  type SendRequest,
} from '#proto';
import { quote } from '../../errors.js';
import type { Model, ModelRequest } from '../model.js';
import { Flight, type Outcome } from './flight.js';
import { failure } from './grpc.js';
import { HostLink } from './host-link.js';
import { PromptDecoder } from './prompt-decoder.js';

export interface HoldLimits {
  /** How long a request may go on without its host, and how long a finished reply is then held. */
  readonly holdMs: number;
  /** How much memory held replies may take. Past it, the oldest go first. */
  readonly holdBytes: number;
}

/** ModelService over a `Model`, with the memory of recent requests that lets it outlive a host. */
export class OutlivingService {
  readonly #model: Model;
  readonly #holdMs: number;
  readonly #flights = new Map<string, Flight>();
  readonly #prompts = new PromptDecoder();
  readonly #outcomes: LRUCache<string, Outcome>;

  constructor(model: Model, { holdMs, holdBytes }: HoldLimits) {
    this.#model = model;
    this.#holdMs = holdMs;
    this.#outcomes = new LRUCache({ ttl: holdMs, ttlAutopurge: true, maxSize: holdBytes, sizeCalculation: sizeOf });
  }

  async getInfo({ paramsJson }: GetInfoRequest): Promise<MessageInitShape<typeof GetInfoResponseSchema>> {
    const paramsProblem = paramsJson && (await this.#model.paramsProblem?.(paramsJson));
    return { info: { ...this.#model.info, lookup: true }, paramsProblem };
  }

  async *send(request: SendRequest, signal: AbortSignal): AsyncIterable<ModelChunk> {
    const { requestId } = request;
    if (!requestId) throw failure(status.INVALID_ARGUMENT, 'request_id is empty');
    if (this.#flights.has(requestId) || this.#outcomes.has(requestId)) {
      throw failure(status.ALREADY_EXISTS, `request ${quote(requestId)} was already sent or cancelled`);
    }
    signal.throwIfAborted();
    const flight = new Flight(this.#model, this.#decode(request), new HostLink(request.context, signal));
    this.#track(requestId, flight, signal);
    yield* flight.chunks();
  }

  async lookup(
    { requestId, context }: LookupRequest,
    signal: AbortSignal,
  ): Promise<MessageInitShape<typeof LookupResponseSchema>> {
    const host = new HostLink(context, signal);
    const outcome = this.#flights.has(requestId) ? RUNNING : (this.#outcomes.get(requestId) ?? UNKNOWN);
    if (outcome.status === LookupStatus.UNKNOWN && this.#model.info.lookup && this.#model.lookup) {
      const result = await this.#model.lookup(requestId, host, { signal });
      return result.ok ? result.value : { status: LookupStatus.STALE_EPOCH };
    }
    if (!(await host.fence()).ok) return { status: LookupStatus.STALE_EPOCH };
    if (outcome.status !== LookupStatus.FOUND) return outcome;
    const parts = await Promise.all(outcome.parts.map((part) => outcome.blocks.putFor(part, host)));
    return { status: outcome.status, parts, done: outcome.done };
  }

  async cancel({ requestId }: CancelRequest): Promise<Record<string, never>> {
    const flight = this.#flights.get(requestId);
    if (flight) {
      flight.stop(failure(status.CANCELLED, 'the request was cancelled'));
    } else if (!this.#outcomes.has(requestId)) {
      // A Cancel can overtake a large Send, which must then not start.
      this.#outcomes.set(requestId, UNKNOWN);
      await this.#model.cancel?.(requestId);
    }
    return {};
  }

  /** Stops every request and forgets every reply. */
  async close(): Promise<void> {
    const flights = [...this.#flights.values()];
    for (const flight of flights) flight.stop(failure(status.UNAVAILABLE, 'the adapter is stopping'));
    await Promise.all(flights.map((flight) => flight.outcome));
    this.#outcomes.clear();
  }

  #decode({ requestId, attempt, prompt: bytes, context }: SendRequest): ModelRequest {
    try {
      return { requestId, attempt, bytes, prompt: this.#prompts.decode(context?.sessionId ?? '', bytes) };
    } catch {
      throw failure(status.INVALID_ARGUMENT, 'prompt is not an encoded Prompt');
    }
  }

  #track(requestId: string, flight: Flight, hostLeft: AbortSignal): void {
    let deadline: NodeJS.Timeout | undefined;
    const goOnAlone = (): void => {
      flight.detach();
      deadline = setTimeout(() => flight.stop(new Error('no host came back')), this.#holdMs);
    };
    hostLeft.addEventListener('abort', goOnAlone);
    this.#flights.set(requestId, flight);
    void flight.outcome.then((outcome) => {
      hostLeft.removeEventListener('abort', goOnAlone);
      clearTimeout(deadline);
      this.#flights.delete(requestId);
      this.#outcomes.set(requestId, outcome);
    });
  }
}

const RUNNING = { status: LookupStatus.RUNNING } as const;
const UNKNOWN = { status: LookupStatus.UNKNOWN } as const;

/** A generous guess at the objects around an outcome or a part. */
const OVERHEAD_BYTES = 1024;

function sizeOf(outcome: Outcome, requestId: string): number {
  const own = OVERHEAD_BYTES + 2 * requestId.length;
  if (outcome.status !== LookupStatus.FOUND) return own;
  return outcome.parts.reduce((sum, part) => sum + OVERHEAD_BYTES + 2 * lengthOf(part), own + outcome.blocks.bytes);
}

function lengthOf({ kind }: Part): number {
  if (kind.case === 'toolCall') return kind.value.inputJson.length;
  return typeof kind.value === 'string' ? kind.value.length : 0;
}
