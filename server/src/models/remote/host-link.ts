import { setTimeout as sleep } from 'node:timers/promises';
import { type CallOptions, type Client, Code, ConnectError, createClient } from '@connectrpc/connect';
import { errorFromJsonBytes } from '@connectrpc/connect/protocol-connect';
import { createConnectTransport } from '@connectrpc/connect-node';
import { status } from '@grpc/grpc-js';
import { Agent } from 'undici';
import { type ArtifactRef, type ContextGrant, ModelContextService } from '#proto';
import { failed, type ModelContext, ok } from '../model.js';
import { failure } from './grpc.js';

/** How long a context address may stay out of reach before the call fails. */
const UNREACHABLE_MS = 3_000;
const PROTO = 'application/proto';

const pool = new Agent();

/**
 * An adapter's way back to the host, for the length of one Send or Lookup. It speaks Connect over
 * HTTP/1.1, which any load balancer carries. Its methods throw when the host gives no answer.
 */
export class HostLink implements ModelContext {
  readonly sessionId: string;
  readonly epoch: number;
  readonly #url: URL;
  readonly #call: CallOptions & { headers: Record<string, string>; signal: AbortSignal };

  /** `ended` fires when the host's own call does, which also ends the grant. */
  constructor(grant: ContextGrant | undefined, ended: AbortSignal) {
    const url = grant && URL.parse(grant.url);
    if (!url) throw failure(status.INVALID_ARGUMENT, 'context.url must be a URL');
    this.sessionId = grant.sessionId;
    this.epoch = grant.epoch;
    this.#url = url;
    this.#call = { headers: { authorization: `Bearer ${grant.token}` }, signal: ended };
  }

  async fence(): ReturnType<ModelContext['fence']> {
    try {
      return ok(await this.#ask(() => this.#postFence()));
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
      const { code } = ConnectError.from(error);
      if (code === Code.NotFound) return failed('artifact_not_found');
      if (code === Code.DataLoss) return failed('artifact_corrupt');
      throw error;
    }
  }

  async put(data: Uint8Array, mediaType?: string): Promise<ArtifactRef> {
    const { ref } = await this.#ask(() => this.#client().put({ data, mediaType }, this.#call));
    if (!ref) throw new Error('the server answered Put without a ref');
    return ref;
  }

  #client(): Client<typeof ModelContextService> {
    return createClient(ModelContextService, createConnectTransport({ baseUrl: this.#url.href, httpVersion: '1.1' }));
  }

  /** Every step has one. As a bare POST it takes half the CPU time of a Connect or gRPC client's call. */
  async #postFence(): Promise<void> {
    const { statusCode, headers, body } = await pool.request({
      origin: this.#url.origin,
      path: `${this.#url.pathname.replace(/\/$/, '')}/${ModelContextService.typeName}/Fence`,
      method: 'POST',
      headers: { ...this.#call.headers, 'content-type': PROTO },
      signal: this.#call.signal,
    });
    const bytes = await body.bytes();
    if (statusCode === 200 && headers['content-type'] === PROTO) return;
    throw errorFromJsonBytes(bytes, undefined, new ConnectError(`HTTP ${statusCode}, but not from Fenceline`));
  }

  async #download(ref: ArtifactRef): Promise<Uint8Array> {
    const pieces: Uint8Array[] = [];
    for await (const { data } of this.#client().read({ ref }, this.#call)) pieces.push(data);
    return new Uint8Array(Buffer.concat(pieces));
  }

  #isStale(error: unknown): boolean {
    return this.#call.signal.aborted || ConnectError.from(error).code === Code.FailedPrecondition;
  }

  /** Asks for as long as a host says "later", but not for long at an address where no host answers. */
  async #ask<T>(call: () => Promise<T>): Promise<T> {
    let answeredAt = performance.now();
    for (let waitMs = 25; ; waitMs = Math.min(waitMs * 2, 500)) {
      try {
        return await call();
      } catch (error) {
        const { code, rawMessage, details } = ConnectError.from(error);
        if (this.#isStale(error) || code === Code.NotFound || code === Code.DataLoss) throw error;
        // Only a host attaches an ErrorDetail; a proxy or a broken connection does not.
        const fromHost = details.length > 0;
        if (fromHost && code !== Code.Unavailable)
          throw new Error(`the server at ${this.#url} answered: ${rawMessage}`);
        if (fromHost) answeredAt = performance.now();
        if (performance.now() - answeredAt > UNREACHABLE_MS) {
          const problem = `it cannot reach the server at ${this.#url} (${rawMessage}); check --public-url`;
          throw failure(status.UNAVAILABLE, problem);
        }
        await sleep(waitMs, undefined, { signal: this.#call.signal });
      }
    }
  }
}
