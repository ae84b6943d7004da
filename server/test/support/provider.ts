import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text as readText } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { reservePort } from './ports.js';
import { type Dialect, historyProblem } from './provider-history.js';
import { type Content, type ErrorKind, errorOf, frame, framesOf } from './provider-streams.js';

export { type Dialect, historyProblem };

export interface ProviderReply extends Content {
  /** Before the response's headers. */
  delayMs?: number;
  /** After each text delta. */
  deltaDelayMs?: number;
  /** After each event that follows the text, such as a piece of tool input. */
  toolDelayMs?: number;
  /** The stream waits for this after its first text delta. */
  hold?: Promise<unknown>;
  /** An error status in place of the stream. */
  error?: ErrorKind;
  errorMessage?: string;
  retryAfterMs?: number;
  /**
   * After the text deltas: `cut` breaks the connection, `end` ends the response cleanly, `stall`
   * says no more. Before any response: `silence` says nothing, `reset` breaks the connection, and
   * `redirect` answers 307 to this same provider.
   */
  fault?: 'cut' | 'end' | 'stall' | 'silence' | 'reset' | 'redirect';
  /** An error event after the text deltas, if there are any. */
  streamError?: ErrorKind;
  /** Exactly these events, in place of the content. */
  events?: (object | string)[];
  /** Exactly this response. */
  raw?: { status: number; headers?: Record<string, string>; body: string };
}

export interface ProviderRequest {
  readonly dialect: Dialect;
  readonly path: string;
  readonly headers: IncomingHttpHeaders;
  readonly raw: string;
  // biome-ignore lint/suspicious/noExplicitAny: tests reach into the provider's JSON.
  readonly body: any;
  /** How many tool results the history holds; a stateless script can take it as the step. */
  readonly toolResults: number;
  /** Why the request was refused with 400, if it was. */
  readonly problem: string | undefined;
  /** Settles with the response: `aborted` if the connection closed first. */
  readonly closed: Promise<'finished' | 'aborted'>;
}

export type Script = (request: ProviderRequest) => ProviderReply | Promise<ProviderReply>;
export type Provider = Awaited<ReturnType<typeof startProvider>>;

export const API_KEY = 'loopback-test-key';

/**
 * A loopback server for Anthropic Messages, OpenAI Responses and Chat Completions, which refuses
 * invalid histories as they do. It answers from the queue that `reply()` fills, then from `script`.
 */
export async function startProvider(script: Script = () => ({ text: 'Hello there.' })) {
  const requests: ProviderRequest[] = [];
  const queue: (ProviderReply | Script)[] = [];
  const wire = { connections: 0, requests: 0 };
  let serial = 0;

  const server = createServer({ noDelay: true, keepAliveTimeout: 60_000 }, async (incoming, response) => {
    wire.requests++;
    const closed = once(response, 'close').then(() => (response.writableEnded ? 'finished' : 'aborted'));
    const raw = await readText(incoming).catch(() => undefined);
    if (raw === undefined) return;
    const request = describe(incoming.url ?? '', incoming.headers, raw, closed);
    requests.push(request);
    server.emit('recorded');
    const refusal: ProviderReply | undefined = request.problem
      ? { error: 'invalid_request', errorMessage: request.problem }
      : undefined;
    const next = refusal ?? queue.shift() ?? script;
    await answer(request, typeof next === 'function' ? await next(request) : next, response, ++serial);
  });
  server.on('connection', () => wire.connections++).setMaxListeners(0);
  await once(server.listen(await reservePort(), '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  return {
    /** Anthropic's base URL. */
    url,
    openaiUrl: `${url}/v1`,
    /** Points a server, or an adapter's defaults, at this provider. */
    env: { ANTHROPIC_API_KEY: API_KEY, ANTHROPIC_BASE_URL: url, OPENAI_API_KEY: API_KEY, OPENAI_BASE_URL: `${url}/v1` },
    requests,
    /** Counted at the socket: a request counts once its headers arrive. */
    wire,
    reply: (...replies: (ProviderReply | Script)[]) => void queue.push(...replies),
    /** Resolves with the `count`th request, once it has arrived. */
    async received(count = 1): Promise<ProviderRequest> {
      while (requests.length < count) await once(server, 'recorded');
      return requests[count - 1];
    },
    /** Forgets the requests, the counts and the queue. */
    reset() {
      requests.length = queue.length = wire.connections = wire.requests = 0;
    },
    async close() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}

function describe(path: string, headers: IncomingHttpHeaders, raw: string, closed): ProviderRequest {
  const dialect = path.includes('/messages') ? 'anthropic' : path.includes('/responses') ? 'responses' : 'chat';
  const toolResults = raw.match(/"type":\s*"(tool_result|function_call_output)"|"role":\s*"tool"/g)?.length ?? 0;
  const request = { dialect, path, headers, raw, toolResults, closed } as const;
  try {
    const body = JSON.parse(raw);
    return { ...request, body, problem: historyProblem(dialect, body) };
  } catch {
    return { ...request, body: undefined, problem: 'The request body is not valid JSON' };
  }
}

async function answer(
  { dialect, path }: ProviderRequest,
  reply: ProviderReply,
  response: ServerResponse,
  serial: number,
) {
  const { fault, raw } = reply;
  if (reply.delayMs) await sleep(reply.delayMs);
  if (fault === 'silence') return;
  if (fault === 'reset') return response.destroy();
  if (fault === 'redirect') return response.writeHead(307, { location: `${path}?redirected` }).end();
  if (raw) return response.writeHead(raw.status, raw.headers).end(raw.body);
  if (reply.error) {
    const { status, body } = errorOf(dialect, reply.error, reply.errorMessage);
    const hint = reply.retryAfterMs ? { 'retry-after-ms': reply.retryAfterMs } : {};
    return response.writeHead(status, { 'content-type': 'application/json', ...hint }).end(JSON.stringify(body));
  }

  response.writeHead(200, { 'content-type': 'text/event-stream' });
  if (reply.events) return response.end(reply.events.map(frame).join(''));
  const { start, before, deltas, after } = framesOf(dialect, reply, serial);
  response.write([...start, ...before].join(''));
  for (const delta of deltas) {
    if (response.destroyed) return;
    response.write(delta);
    if (reply.hold) await reply.hold;
    if (reply.deltaDelayMs) await sleep(reply.deltaDelayMs);
  }
  while (reply.toolDelayMs && after.length > 1) {
    response.write(after.shift());
    await sleep(reply.toolDelayMs);
  }
  if (reply.streamError) response.end(frame(errorOf(dialect, reply.streamError, reply.errorMessage).event));
  else if (fault === 'cut') response.write(':\n\n', () => response.destroy());
  else if (fault === 'end') response.end();
  else if (fault !== 'stall') response.end(after.join(''));
}
