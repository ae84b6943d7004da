import { setTimeout as sleep } from 'node:timers/promises';
import { type ServiceError, status } from '@grpc/grpc-js';
import { type ArtifactRef, type ContextGrant, ModelContextService } from '#proto';
import { failed, type ModelContext, ok } from '../model.js';
import { failure, failureOf } from './grpc.js';
import { Peer } from './peer.js';

const rpc = ModelContextService.method;
/** How long a context address may stay out of reach before the call fails. */
const UNREACHABLE_MS = 3_000;

/**
 * An adapter's way back to the host, for the length of one Send or Lookup. Its methods throw
 * when the host gives no answer.
 */
export class HostLink implements ModelContext {
  readonly sessionId: string;
  readonly epoch: number;
  readonly #url: string;
  readonly #host: Peer;
  readonly #ended: AbortSignal;

  /** `ended` fires when the host's own call does, which also ends the grant. */
  constructor(grant: ContextGrant | undefined, ended: AbortSignal) {
    const url = grant && URL.parse(grant.url);
    if (!url) throw failure(status.INVALID_ARGUMENT, 'context.url must be a URL');
    this.sessionId = grant.sessionId;
    this.epoch = grant.epoch;
    this.#url = grant.url;
    this.#host = new Peer(url, grant.token);
    this.#ended = ended;
  }

  async fence(): ReturnType<ModelContext['fence']> {
    try {
      await this.#ask(() => this.#host.unary(rpc.fence, {}, { signal: this.#ended }));
      return ok(undefined);
    } catch (error) {
      if (this.#isStale(error)) return failed('stale_epoch');
      throw error;
    }
  }

  async read(ref: ArtifactRef): ReturnType<ModelContext['read']> {
    try {
      return ok(await this.#ask(() => this.#download(ref)));
    } catch (error) {
      if (this.#isStale(error)) return failed('stale_epoch');
      const { code } = failureOf(error);
      if (code === status.NOT_FOUND) return failed('artifact_not_found');
      if (code === status.DATA_LOSS) return failed('artifact_corrupt');
      throw error;
    }
  }

  async put(data: Uint8Array, mediaType?: string): Promise<ArtifactRef> {
    const { ref } = await this.#ask(() => this.#host.unary(rpc.put, { data, mediaType }, { signal: this.#ended }));
    if (!ref) throw new Error('the server answered Put without a ref');
    return ref;
  }

  async #download(ref: ArtifactRef): Promise<Uint8Array> {
    const { messages, cancel } = this.#host.stream(rpc.read, { ref });
    const pieces: Uint8Array[] = [];
    this.#ended.addEventListener('abort', cancel);
    try {
      for await (const { data } of messages) pieces.push(data);
    } finally {
      this.#ended.removeEventListener('abort', cancel);
    }
    return new Uint8Array(Buffer.concat(pieces));
  }

  #isStale(error: unknown): boolean {
    return this.#ended.aborted || failureOf(error).code === status.FAILED_PRECONDITION;
  }

  /** Asks for as long as a host says "later", but not for long at an address where no host answers. */
  async #ask<T>(call: () => Promise<T>): Promise<T> {
    let answeredAt = performance.now();
    for (let waitMs = 25; ; waitMs = Math.min(waitMs * 2, 500)) {
      try {
        return await call();
      } catch (error) {
        const { code, details } = failureOf(error);
        if (this.#isStale(error) || code === status.NOT_FOUND || code === status.DATA_LOSS) throw error;
        // Only a host attaches an ErrorDetail; a proxy or a broken connection does not.
        const fromHost = (error as ServiceError).metadata?.get('grpc-status-details-bin').length > 0;
        // Under a status of our own, or the host would take it for this adapter's refusal.
        if (fromHost && code !== status.UNAVAILABLE) throw new Error(`the server at ${this.#url} answered: ${details}`);
        if (fromHost) answeredAt = performance.now();
        if (performance.now() - answeredAt > UNREACHABLE_MS) {
          throw failure(
            status.UNAVAILABLE,
            `it cannot reach the server at ${this.#url} (${details}); check --public-url`,
          );
        }
        await sleep(waitMs, undefined, { signal: this.#ended });
      }
    }
  }
}
