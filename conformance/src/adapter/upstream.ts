import type { IncomingMessage, ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Trace } from '../runner/trace.js';
import { anthropic } from './dialects/anthropic.js';
import { type Dialect, type Failure, type Generation, MIDWAY } from './dialects/dialect.js';
import { openaiChat } from './dialects/openai-chat.js';
import { openaiResponses } from './dialects/openai-responses.js';
import { probe } from './dialects/probe.js';

const dialects = [anthropic, openaiChat, openaiResponses, probe];

export const DEFAULT_TEXT = ['Hello from ', 'the upstream.'];

/** What the upstream does with a request. Left empty, it streams a short text. */
export interface Reply extends Partial<Generation> {
  readonly failure?: Failure;
  readonly headers?: Readonly<Record<string, string>>;
  /** The error's message quotes the request's API key, as some providers' do. */
  readonly echoKey?: boolean;
  /** Instead of answering: a 307, a closed connection, or a 200 whose first event is an error. */
  readonly instead?: 'redirect' | 'hang-up' | 'fault-event';
  /** After the first delta: break the connection, end the body as if it were whole, or wait. */
  readonly midway?: 'reset' | 'end' | Promise<void>;
  /** Splits the bytes inside a character. */
  readonly splitCharacters?: boolean;
}

export interface UpstreamRequest {
  readonly dialect: Dialect;
  readonly body: string;
  readonly key: string;
  /** `dropped` means that the connection closed before the reply was whole. */
  state: 'open' | 'served' | 'dropped';
}

interface Expected {
  readonly reply: Reply;
  readonly trace: Trace;
  readonly requests: UpstreamRequest[];
}

/** Plays the provider. The path picks the dialect, and a marker in the prompt picks the reply. */
export class Upstream {
  readonly #expected = new Map<string, Expected>();
  /** Why the last request that belonged to no case was turned away. */
  lastStray: string | undefined;

  /** Returns the list that the requests holding `marker` will be added to. */
  expect(marker: string, reply: Reply, trace: Trace): readonly UpstreamRequest[] {
    const requests: UpstreamRequest[] = [];
    this.#expected.set(marker, { reply, trace, requests });
    return requests;
  }

  handle(request: IncomingMessage, response: ServerResponse): void {
    this.#serve(request, response).catch(() => response.destroy());
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const body = await text(request);
    const [path = ''] = (request.url ?? '').split('?');
    const call = `upstream ${request.method} ${path}`;
    const turnAway = (status: number, why: string): void => {
      this.lastStray = `${request.method} ${path} ${why}`;
      respond(response, status, { error: { message: this.lastStray } });
    };
    const dialect = dialects.find((candidate) => path.endsWith(candidate.path));
    if (!dialect) return turnAway(404, `ends in none of ${dialects.map((known) => known.path).join(', ')}`);
    const [, expected] = [...this.#expected].find(([marker]) => body.includes(marker)) ?? [];
    if (!expected) return turnAway(400, "lacks the text of the prompt's last message");
    if (dialect !== probe && !/"stream"\s*:\s*true/.test(body)) return turnAway(400, 'lacks "stream": true');

    const { reply, trace, requests } = expected;
    const key = String(request.headers['x-api-key'] ?? request.headers.authorization ?? '').replace(/^Bearer /i, '');
    const seen: UpstreamRequest = { dialect, body, key, state: 'open' };
    requests.push(seen);
    trace.note('<', call, body);
    response.once('close', () => {
      if (seen.state !== 'open') return;
      seen.state = 'dropped';
      trace.note('<', call, 'connection closed');
    });
    const say = (what: unknown): void => trace.note('>', call, what);

    if (reply.failure) {
      const { status, body: error } = dialect.failure(reply.failure, reply.echoKey ? ` Key: ${key}` : '');
      say(`${status} ${reply.failure}`);
      respond(response, status, error, reply.headers);
    } else if (reply.instead === 'redirect' && requests.length === 1) {
      say('307');
      respond(response, 307, {}, { location: `${path}?redirected` });
    } else if (reply.instead === 'hang-up') {
      say('hanging up');
      response.destroy();
    } else {
      await stream(response, dialect, reply, say);
    }
    if (seen.state === 'open') seen.state = 'served';
  }
}

function respond(response: ServerResponse, status: number, body: object, headers: Reply['headers'] = {}): void {
  response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
}

async function stream(
  response: ServerResponse,
  dialect: Dialect,
  reply: Reply,
  say: (what: string) => void,
): Promise<void> {
  const write = (data: Uint8Array): Promise<unknown> => new Promise((resolve) => response.write(data, resolve));
  const usage = { input: 11, output: 7, cacheRead: 0 };
  const generation: Generation = { text: DEFAULT_TEXT, toolCalls: [], finish: 'complete', usage, ...reply };
  response.writeHead(200, { 'content-type': dialect.contentType });
  for (const piece of reply.instead === 'fault-event' ? [dialect.faultEvent] : dialect.stream(generation)) {
    if (piece !== MIDWAY) {
      say(piece.trim().replaceAll('\n', ' '));
      const bytes = Buffer.from(piece);
      const split = reply.splitCharacters ? bytes.findIndex((byte) => byte > 0x7f) + 1 : 0;
      if (split > 0) await write(bytes.subarray(0, split)).then(() => sleep(20));
      await write(bytes.subarray(split));
    } else if (reply.midway === 'reset') {
      say('hanging up');
      return void response.destroy();
    } else if (reply.midway === 'end') {
      say('ending the body early');
      break;
    } else {
      await reply.midway;
    }
  }
  response.end();
}
