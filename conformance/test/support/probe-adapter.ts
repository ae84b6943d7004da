import { createHash } from 'node:crypto';
import { pipeline, Readable } from 'node:stream';
import { fromBinary } from '@bufbuild/protobuf';
import { Code, ConnectError, createClient } from '@connectrpc/connect';
import { connectNodeAdapter, createConnectTransport } from '@connectrpc/connect-node';
import split from 'split2';
import { FinishReason, LookupStatus, ModelContextService, ModelService, PromptSchema, RejectionReason } from '#proto';
import { collect } from '../../src/wire/inbox.js';
import { listen } from '../../src/wire/listen.js';

export const ADAPTER_TOKEN = 'probe-adapter-token';
export const PROVIDER_KEY = 'probe-provider-key';

const reasons = {
  rate_limited: RejectionReason.RATE_LIMITED,
  overloaded: RejectionReason.OVERLOADED,
  server_error: RejectionReason.SERVER_ERROR,
  prompt_too_long: RejectionReason.PROMPT_TOO_LONG,
};

const chunk = (kind, value) => ({ kind: { case: kind, value } });
const rejected = (reason, fields = {}) => chunk('rejected', { reason, ...fields });

function contextOf({ url, token }) {
  const authorise = (next) => (request) => {
    request.header.set('authorization', `Bearer ${token}`);
    return next(request);
  };
  const transport = createConnectTransport({ baseUrl: url, httpVersion: '1.1', interceptors: [authorise] });
  return createClient(ModelContextService, transport);
}

/**
 * An adapter for the probe dialect, written from the docs and sharing nothing with the product.
 * It conforms until it is given a `fault`.
 */
export async function startProbeAdapter(upstreamUrl: string, fault?: string) {
  const requests = new Map();
  let queue = Promise.resolve();

  async function fence(context) {
    for (;;) {
      const error = await context.fence({}).then(() => undefined, ConnectError.from);
      if (error?.code !== Code.Unavailable || fault === 'gives-up-on-unavailable') return !error;
    }
  }

  async function bodyOf(prompt, context) {
    const files = [];
    for (const { kind, opaque } of prompt.messages.flatMap(({ parts }) => parts)) {
      const attached = kind.case === 'attachment' ? kind.value.source.value : undefined;
      if (attached && attached.mediaType !== 'image/png') throw new Error('Unsupported');
      const ref = attached ?? (fault === 'forgets-signatures' ? undefined : opaque);
      if (!ref) continue;
      const pieces = (await collect(context.read({ ref }))).map(({ data }) => data);
      files.push(
        Buffer.concat(fault === 'reads-one-piece' ? pieces.slice(0, 1) : pieces).toString(attached && 'base64'),
      );
    }
    return JSON.stringify({
      prompt: fault === 'drops-system-prompt' ? { ...prompt, systemPrompt: '' } : prompt,
      files,
    });
  }

  async function named({ signature, ...part }, context) {
    if (!signature) return part;
    const data = Buffer.from(signature);
    if (fault !== 'names-before-put') return { ...part, opaque: (await context.put({ data })).ref };
    context.put({ data }).catch(() => {});
    const sha256 = createHash('sha256').update(data).digest('hex');
    return { ...part, opaque: { sha256, bytes: data.length, mediaType: 'application/octet-stream' } };
  }

  function refusal({ error, message }, retryAfter) {
    if (fault === 'throws-instead-of-rejecting') throw new ConnectError(message, Code.Unknown);
    return rejected((fault !== 'one-rejection-class' && reasons[error]) || RejectionReason.PROVIDER_ERROR, {
      message: fault === 'leaks-the-key' ? message : message.replaceAll(PROVIDER_KEY, '…'),
      retryAfterMs: Number(retryAfter ?? 0) * (fault === 'retry-after-in-seconds' ? 1 : 1000),
      contentRefused: error === 'bad_request',
    });
  }

  /** Runs to the end whether or not the host listens, so that Lookup can answer. */
  async function call(state, prompt, context, emit) {
    const early = fault === 'fences-before-reading' && (await fence(context));
    const body = await bodyOf(prompt, context).catch(() => undefined);
    if (!body) return emit(rejected(RejectionReason.CONTENT_UNSUPPORTED));
    if (fault === 'does-not-await-the-fence') void fence(context);
    else if (!early && fault !== 'never-fences' && !(await fence(context)) && fault !== 'ignores-a-refused-fence') {
      return emit(rejected(RejectionReason.STALE_EPOCH));
    }
    if (fault === 'queues-after-the-fence') {
      const ahead = queue;
      queue = new Promise((leave) => {
        state.leave = leave;
      });
      await ahead;
    }
    const post = () =>
      fetch(`${upstreamUrl}/probe`, {
        method: 'POST',
        body,
        headers: { authorization: `Bearer ${PROVIDER_KEY}` },
        redirect: fault === 'follows-redirects' ? 'follow' : 'manual',
        signal: state.stop.signal,
      });
    let response = await post();
    if (fault === 'retries-inside' && response.status >= 500) response = await post();
    if (!response.ok)
      return emit(refusal({ message: '', ...(await response.json()) }, response.headers.get('retry-after')));

    const parts = [];
    let text = '';
    for await (const line of pipeline(Readable.fromWeb(response.body), split(), () => {})) {
      const item = JSON.parse(line);
      if (item.error) return emit(refusal(item));
      if (item.reasoning) parts.push({ ...chunk('reasoning', item.reasoning), signature: item.signature });
      if (item.text) {
        text += item.text;
        if (parts.at(-1)?.kind.case === 'text') parts.pop();
        parts.push(chunk('text', text));
        emit(chunk('textDelta', fault === 'trims-deltas' ? item.text.trim() : item.text));
      }
      if (item.toolCall) {
        const { id, name, inputJson } = item.toolCall;
        const json = fault === 'reprints-tool-input' ? JSON.stringify(JSON.parse(inputJson)) : inputJson;
        parts.push(chunk('toolCall', { providerId: id, tool: name, inputJson: json }));
      }
      if (item.finish) state.reply = { parts, done: completion(item) };
    }
    if (fault === 'completes-a-cut-reply') state.reply ??= { parts, done: { finishReason: FinishReason.COMPLETE } };
    if (!state.reply) throw new Error('The reply was cut');
    for (const part of parts) emit(chunk('part', await named(part, context)));
    emit(chunk('done', state.reply.done));
  }

  const completion = ({ finish, usage }) => ({
    finishReason: FinishReason[fault === 'hides-truncation' ? 'COMPLETE' : finish.toUpperCase()],
    usage: {
      inputTokens: BigInt(usage.input + (fault === 'counts-cached-input' ? usage.cacheRead : 0)),
      outputTokens: BigInt(usage.output),
      cacheReadTokens: BigInt(usage.cacheRead),
    },
  });

  const service = {
    getInfo: () => ({ info: { name: 'probe', adapter: 'probe', accepts: ['image/png'], lookup: true } }),

    send({ requestId, prompt, context }, { signal }) {
      const state = { stop: new AbortController(), running: true, leave() {} };
      requests.set(requestId, state);
      if (fault === 'stops-when-the-host-dies') signal.addEventListener('abort', () => state.stop.abort());
      const { readable, writable } = new TransformStream();
      const writer = writable.getWriter();
      const emit = (item) => void writer.write(item).catch(() => {});
      call(state, fromBinary(PromptSchema, prompt), contextOf(context), emit)
        .finally(() => {
          state.running = false;
          state.leave();
        })
        .then(
          () => writer.close(),
          (error) => writer.abort(error),
        )
        .catch(() => {});
      return readable;
    },

    async lookup({ requestId, context: grant }) {
      const context = contextOf(grant);
      if (fault !== 'unfenced-lookup' && !(await fence(context))) return { status: LookupStatus.STALE_EPOCH };
      const { reply, running } = requests.get(requestId) ?? {};
      if (!reply && fault === 'denies-what-it-sent') return { status: LookupStatus.NOT_FOUND_FINAL };
      if (!reply) return { status: running ? LookupStatus.RUNNING : LookupStatus.UNKNOWN };
      const parts = await Promise.all(reply.parts.map((part) => named(part, context)));
      return { status: LookupStatus.FOUND, parts, done: reply.done };
    },

    cancel({ requestId }) {
      if (fault !== 'ignores-cancel') requests.get(requestId)?.stop.abort();
      return {};
    },
  };

  const checkToken = (next) => (request) => {
    if (fault === 'takes-any-token' || request.header.get('authorization') === `Bearer ${ADAPTER_TOKEN}`)
      return next(request);
    throw new ConnectError('Wrong token', Code.Unauthenticated);
  };
  const handler = connectNodeAdapter({
    routes: (router) => router.service(ModelService, service),
    interceptors: [checkToken],
  });
  return listen(handler, { host: '127.0.0.1', port: 0 });
}
