import { status as grpcStatus } from '@grpc/grpc-js';
import { ConfigError } from '#client';
import { type ContextGrant, LookupStatus, type ModelChunk, type ModelInfo, ModelService } from '#proto';
import { scrub } from '../../redact.js';
import {
  type CallOptions,
  failed,
  HOST_GONE,
  type LookupResult,
  type Model,
  type ModelContext,
  type ModelRequest,
  ok,
  type Result,
} from '../model.js';
import { failureOf, isHeaderSafe } from './grpc.js';
import { Peer, type ServerStream } from './peer.js';

export interface RemoteOptions {
  /** The base URL of a ModelService; `https` uses TLS. */
  readonly url: string;
  /** The bearer token that the adapter checks. */
  readonly token: string;
}

const rpc = ModelService.method;
/** For the calls that an adapter answers from memory. */
const QUICK_MS = 5_000;
const LOOKUP_MS = 60_000;

/**
 * A model behind a ModelService, described by one GetInfo call. Throws `ConfigError`
 * `adapter_unavailable` if that is not answered within five seconds.
 */
export async function remote({ url, token }: RemoteOptions): Promise<Model> {
  const unavailable = (message: string) => new ConfigError('adapter_unavailable', message);
  const address = URL.parse(url);
  if (!address || !/^https?:$/.test(address.protocol) || address.href !== address.origin + address.pathname) {
    throw unavailable("An adapter's URL must start with http:// or https://, and hold no credentials or query");
  }
  if (!isHeaderSafe(token ?? '')) {
    throw unavailable(`The adapter at ${url} needs a token of printable ASCII characters, without spaces`);
  }
  const peer = new Peer(address, token);
  const { info } = await peer.unary(rpc.getInfo, {}, { timeoutMs: QUICK_MS }).catch((error) => {
    throw unavailable(describeFailure(url, error, [token]));
  });
  if (!info?.name || !info.adapter) throw unavailable(`The adapter at ${url} left its name or adapter out of GetInfo`);
  return new RemoteModel({ ...info, remote: true }, peer, url, token);
}

class RemoteModel implements Model {
  readonly #peer: Peer;
  readonly #url: string;
  readonly #token: string;

  constructor(
    readonly info: ModelInfo,
    peer: Peer,
    url: string,
    token: string,
  ) {
    this.#peer = peer;
    this.#url = url;
    this.#token = token;
  }

  /** An adapter that does not answer has no objection; the send then reports its outage. */
  async paramsProblem(paramsJson: string): Promise<string | undefined> {
    const answer = await this.#peer.unary(rpc.getInfo, { paramsJson }, { timeoutMs: QUICK_MS }).catch(() => undefined);
    return answer?.paramsProblem ? scrub(answer.paramsProblem, [this.#token]) : undefined;
  }

  async *send(
    request: ModelRequest,
    context: ModelContext,
    { signal, traceparent }: CallOptions = {},
  ): AsyncIterable<ModelChunk> {
    signal?.throwIfAborted();
    const { requestId, attempt, bytes: prompt } = request;
    const grant = grantOf(context);
    const tokens = [this.#token, grant.token];
    const stream = this.#peer.stream(rpc.send, { requestId, attempt, prompt, context: grant }, traceparent);
    let open = true;
    const leave = (): void => {
      if (!open) return;
      open = false;
      stream.cancel();
      // Recovery repeats a Cancel that is lost.
      if (signal?.reason !== HOST_GONE) this.cancel(requestId).catch(() => {});
    };
    signal?.addEventListener('abort', leave);
    let finished = false;
    try {
      while (!finished) {
        const { done, value: chunk } = await stream.messages.next();
        signal?.throwIfAborted();
        if (done) throw new Error('the stream ended without a done or rejected chunk');
        const { kind } = chunk;
        if (kind.case === 'rejected') kind.value.message = scrub(kind.value.message, tokens);
        finished = kind.case === 'done' || kind.case === 'rejected';
        yield chunk;
      }
    } catch (error) {
      // A broken stream is not cancelled: the adapter may still get the reply, for a lookup to find.
      open = false;
      signal?.throwIfAborted();
      throw new Error(describeFailure(this.#url, error, tokens));
    } finally {
      signal?.removeEventListener('abort', leave);
      if (finished) awaitTrailers(stream);
      else leave();
    }
  }

  async lookup(
    requestId: string,
    context: ModelContext,
    { signal }: CallOptions = {},
  ): Promise<Result<LookupResult, 'stale_epoch'>> {
    const request = { requestId, context: grantOf(context) };
    try {
      const { status, parts, done } = await this.#peer.unary(rpc.lookup, request, { signal, timeoutMs: LOOKUP_MS });
      switch (status) {
        case LookupStatus.STALE_EPOCH:
          return failed('stale_epoch');
        case LookupStatus.FOUND:
          return ok(done ? { status, parts, done } : { status: LookupStatus.UNKNOWN });
        case LookupStatus.RUNNING:
        case LookupStatus.NOT_FOUND:
        case LookupStatus.NOT_FOUND_FINAL:
          return ok({ status });
        default:
          return ok({ status: LookupStatus.UNKNOWN });
      }
    } catch (error) {
      // An adapter that is out of reach may still hold the reply, so it is worth asking again.
      const outOfReach = failureOf(error).code === grpcStatus.UNAVAILABLE;
      return ok({ status: outOfReach ? LookupStatus.NOT_FOUND : LookupStatus.UNKNOWN });
    }
  }

  async cancel(requestId: string): Promise<void> {
    await this.#peer.unary(rpc.cancel, { requestId }, { timeoutMs: QUICK_MS }).catch((error) => {
      throw new Error(describeFailure(this.#url, error, [this.#token]));
    });
  }
}

function grantOf({ grant }: ModelContext): ContextGrant {
  if (!grant) throw new Error('A remote model needs a context with a grant');
  return grant;
}

/** Lets a finished stream close by itself, since HTTP/2 servers hang up on a client that resets many. */
function awaitTrailers({ messages, cancel }: ServerStream<ModelChunk>): void {
  const timer = setTimeout(cancel, QUICK_MS).unref();
  messages.next().then(
    ({ done }) => done && clearTimeout(timer),
    () => clearTimeout(timer),
  );
}

/** An adapter's words reach events and logs, and it may have quoted the request's tokens. */
function describeFailure(url: string, error: unknown, tokens: string[]): string {
  const { code, details } = failureOf(error);
  if (code === grpcStatus.UNAUTHENTICATED) return `The adapter at ${url} refused its token`;
  if (code === grpcStatus.DEADLINE_EXCEEDED) return `The adapter at ${url} did not answer in time`;
  return `The adapter at ${url} failed: ${scrub(details, tokens) || grpcStatus[code]}`;
}
