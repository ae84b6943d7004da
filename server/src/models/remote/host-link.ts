import { setTimeout as sleep } from 'node:timers/promises';
import { type CallOptions, type Client, Code, ConnectError, createClient } from '@connectrpc/connect';
import { type ArtifactRef, type ContextGrant, ErrorDetailSchema, ModelContextService } from '#proto';
import { failed, type ModelContext, ok } from '../model.js';
import { bearer, transportTo } from './transport.js';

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
  readonly #client: Client<typeof ModelContextService>;
  readonly #options: CallOptions;

  /** `ended` fires when the host's own call does, which also ends the grant. */
  constructor(grant: ContextGrant | undefined, ended: AbortSignal) {
    if (!grant || !URL.canParse(grant.url)) throw new ConnectError('context.url must be a URL', Code.InvalidArgument);
    this.sessionId = grant.sessionId;
    this.epoch = grant.epoch;
    this.#url = grant.url;
    this.#client = createClient(ModelContextService, transportTo(grant.url));
    this.#options = { headers: bearer(grant.token), signal: ended };
  }

  async fence(): ReturnType<ModelContext['fence']> {
    try {
      await this.#ask(() => this.#client.fence({}, this.#options));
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
      const { code } = ConnectError.from(error);
      if (code === Code.NotFound) return failed('artifact_not_found');
      if (code === Code.DataLoss) return failed('artifact_corrupt');
      throw error;
    }
  }

  async put(data: Uint8Array, mediaType?: string): Promise<ArtifactRef> {
    const { ref } = await this.#ask(() => this.#client.put({ data, mediaType }, this.#options));
    if (!ref) throw new ConnectError('The host answered Put without a ref', Code.Internal);
    return ref;
  }

  async #download(ref: ArtifactRef): Promise<Uint8Array> {
    const pieces: Uint8Array[] = [];
    for await (const { data } of this.#client.read({ ref }, this.#options)) pieces.push(data);
    return new Uint8Array(Buffer.concat(pieces));
  }

  #isStale(error: unknown): boolean {
    return this.#options.signal?.aborted || ConnectError.from(error).code === Code.FailedPrecondition;
  }

  /** Asks for as long as a host says "later", but not for long at an address where no host answers. */
  async #ask<T>(call: () => Promise<T>): Promise<T> {
    let answeredAt = performance.now();
    for (let waitMs = 25; ; waitMs = Math.min(waitMs * 2, 500)) {
      try {
        return await call();
      } catch (thrown) {
        const error = ConnectError.from(thrown);
        if (this.#isStale(error) || error.code === Code.NotFound || error.code === Code.DataLoss) throw error;
        const fromHost = error.findDetails(ErrorDetailSchema).length > 0;
        // Under a status of our own, or the host would take it for this adapter's refusal.
        if (fromHost && error.code !== Code.Unavailable) {
          throw new ConnectError(`the server at ${this.#url} answered: ${error.rawMessage}`, Code.Internal);
        }
        if (fromHost) answeredAt = performance.now();
        if (performance.now() - answeredAt > UNREACHABLE_MS) {
          const advice = `it cannot reach the server at ${this.#url} (${error.rawMessage}); check --public-url`;
          throw new ConnectError(advice, Code.Unavailable);
        }
        await sleep(waitMs, undefined, { signal: this.#options.signal });
      }
    }
  }
}
