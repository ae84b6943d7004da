import { type Client, Code, ConnectError, createClient } from '@connectrpc/connect';
import { ConfigError } from '#client';
import { type ContextGrant, LookupStatus, type ModelChunk, type ModelInfo, ModelService } from '#proto';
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
import { bearer, isHeaderSafe, transportTo } from './transport.js';

export interface RemoteOptions {
  /** The base URL of a ModelService; `https` uses TLS. */
  readonly url: string;
  /** The bearer token that the adapter checks. */
  readonly token: string;
}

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
  const client = createClient(ModelService, transportTo(address.href));
  const { info } = await client.getInfo({}, { headers: bearer(token), timeoutMs: QUICK_MS }).catch((error) => {
    throw unavailable(redact(describeFailure(url, error), token));
  });
  if (!info?.name || !info.adapter) throw unavailable(`The adapter at ${url} left its name or adapter out of GetInfo`);
  return new RemoteModel({ ...info, remote: true }, client, url, token);
}

class RemoteModel implements Model {
  readonly #client: Client<typeof ModelService>;
  readonly #url: string;
  readonly #token: string;

  constructor(
    readonly info: ModelInfo,
    client: Client<typeof ModelService>,
    url: string,
    token: string,
  ) {
    this.#client = client;
    this.#url = url;
    this.#token = token;
  }

  async *send(request: ModelRequest, context: ModelContext, { signal }: CallOptions = {}): AsyncIterable<ModelChunk> {
    signal?.throwIfAborted();
    const { requestId, attempt, bytes: prompt } = request;
    const grant = grantOf(context);
    const call = new AbortController();
    const stream = this.#client
      .send({ requestId, attempt, prompt, context: grant }, { headers: bearer(this.#token), signal: call.signal })
      [Symbol.asyncIterator]();
    const leave = (): void => {
      if (call.signal.aborted) return;
      call.abort();
      // Recovery repeats a Cancel that is lost.
      if (signal?.reason !== HOST_GONE) this.cancel(requestId).catch(() => {});
    };
    signal?.addEventListener('abort', leave);
    let finished = false;
    try {
      while (!finished) {
        const { done, value: chunk } = await stream.next();
        if (done) throw new Error('the stream ended without a done or rejected chunk');
        const { kind } = chunk;
        if (kind.case === 'rejected') kind.value.message = redact(kind.value.message, this.#token, grant.token);
        finished = kind.case === 'done' || kind.case === 'rejected';
        yield chunk;
      }
    } catch (error) {
      // A broken stream is not cancelled: the adapter may still get the reply, for a lookup to find.
      call.abort();
      signal?.throwIfAborted();
      throw new Error(redact(describeFailure(this.#url, error), this.#token, grant.token));
    } finally {
      signal?.removeEventListener('abort', leave);
      if (finished) awaitTrailers(stream, call);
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
      const options = { headers: bearer(this.#token), signal, timeoutMs: LOOKUP_MS };
      const { status, parts, done } = await this.#client.lookup(request, options);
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
      const outOfReach = ConnectError.from(error).code === Code.Unavailable;
      return ok({ status: outOfReach ? LookupStatus.NOT_FOUND : LookupStatus.UNKNOWN });
    }
  }

  async cancel(requestId: string): Promise<void> {
    await this.#client.cancel({ requestId }, { headers: bearer(this.#token), timeoutMs: QUICK_MS }).catch((error) => {
      throw new Error(redact(describeFailure(this.#url, error), this.#token));
    });
  }
}

function grantOf({ grant }: ModelContext): ContextGrant {
  if (!grant) throw new Error('A remote model needs a context with a grant');
  return grant;
}

/** Lets a finished stream close by itself, since HTTP/2 servers hang up on a client that resets many. */
function awaitTrailers(stream: AsyncIterator<ModelChunk>, call: AbortController): void {
  const timer = setTimeout(() => call.abort(), QUICK_MS).unref();
  stream.next().then(
    ({ done }) => done && clearTimeout(timer),
    () => clearTimeout(timer),
  );
}

function describeFailure(url: string, error: unknown): string {
  const { code, rawMessage } = ConnectError.from(error);
  if (code === Code.Unauthenticated) return `The adapter at ${url} refused its token`;
  if (code === Code.DeadlineExceeded) return `The adapter at ${url} did not answer in time`;
  return `The adapter at ${url} failed: ${rawMessage || Code[code]}`;
}

/** An adapter's words reach events and logs, and it may have quoted the request. */
const redact = (text: string, ...tokens: string[]): string =>
  tokens.reduce((rest, token) => (token ? rest.replaceAll(token, '[token]') : rest), text).slice(0, 2_000);
