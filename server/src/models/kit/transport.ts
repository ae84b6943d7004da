import { StringDecoder } from 'node:string_decoder';
import { createParser } from 'eventsource-parser';
import { LRUCache } from 'lru-cache';
import type { Dispatcher } from 'undici';
import { RejectionReason } from '#proto';
import type { ModelContext } from '../model.js';
import { unmark } from './exact-json.js';
import { FencedPost, type ResponseSink } from './fenced-post.js';
import { Rejected } from './rejections.js';
import type { Reply } from './reply.js';

export type Fetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>;

/** Takes the `data` of each server-sent event. */
export type EventReader = (data: string) => void;

const parsedUrls = new LRUCache<string, URL>({ max: 64, memoMethod: (url) => new URL(url) });

/** What an SDK gets for a stream that was read without it. With no body, it can be shared. */
const CONSUMED = new Response(null);

/**
 * The network, for one send. It allows a single POST, awaits the fence once that has a
 * connection, and follows no redirect. A refused fence, an unreachable provider and an error
 * status each end the reply with the right rejection, whatever an SDK then makes of them.
 */
export class Transport {
  readonly #context: ModelContext;
  readonly #reply: Reply;
  readonly #pool: Dispatcher | undefined;
  #post: FencedPost | undefined;
  /** The credentials seen in request headers join these. */
  readonly #secrets: string[];

  constructor(context: ModelContext, reply: Reply, secrets: string[], pool?: Dispatcher) {
    this.#context = context;
    this.#reply = reply;
    this.#secrets = secrets;
    this.#pool = pool;
  }

  /** Whether the POST has been asked for. */
  get used(): boolean {
    return this.#post !== undefined;
  }

  /** A `fetch` for an SDK that reads the response itself. */
  readonly fetch: Fetch = (input, init) =>
    new Promise((resolve, reject) => {
      let body: ReadableStreamDefaultController<Uint8Array> | undefined;
      const source: UnderlyingDefaultSource<Uint8Array> = {
        start(controller) {
          body = controller;
        },
        cancel: () => {
          body = undefined;
          this.#post?.release();
        },
      };
      this.#send(input, init, {
        start(status, headers) {
          const stream = new ReadableStream(source);
          const fields = Object.entries(headers).map(([name, value]): [string, string] => [name, String(value)]);
          resolve(new Response(status === 204 || status === 205 ? null : stream, { status, headers: fields }));
        },
        data: (bytes) => body?.enqueue(bytes),
        end: () => body?.close(),
        error: (error) => {
          // An SDK would wrap this in words of its own, or report a clean end.
          if (body) body.error(error);
          else this.#reply.fail(error);
          reject(error);
        },
      });
    });

  /**
   * A `fetch` that hands server-sent events straight from the socket to `read`, with no web
   * stream between. It resolves, to an empty response, when the stream has ended.
   */
  readonly events = (read: EventReader): Fetch => {
    const reply = this.#reply;
    return (input, init) =>
      new Promise((resolve, reject) => {
        const decoder = new StringDecoder();
        const parser = createParser({ onEvent: (event) => onEvent(event.data) });
        const onEvent = (data: string): void => {
          // Some gateways keep a stream open with empty events.
          if (reply.ended || !data) return;
          try {
            read(data);
          } catch (error) {
            reply.fail(`The provider sent an event that cannot be read: ${error}`);
          }
        };
        this.#send(input, init, {
          start(_, { 'content-type': type }) {
            if (/html|\/json/.test(String(type))) reply.fail(`The provider sent ${type} instead of an event stream`);
          },
          data: (bytes) => parser.feed(decoder.write(bytes)),
          end: () => resolve(CONSUMED),
          error(error) {
            reply.fail(error);
            reject(error);
          },
        });
      });
  };

  /** A whole reply leaves its connection to the pool; any other closes it, which stops the provider. */
  close(whole: boolean): void {
    if (whole) this.#post?.release();
    else this.#post?.abort();
  }

  #send(input: string | URL | Request, init: RequestInit | undefined, sink: ResponseSink): void {
    if (this.#reply.ended) throw new Error('The send has ended');
    if (this.#post) throw new Error('A send makes one request, and this is a second');
    // An SDK may have printed values that came from `parseExact`, as those of `opaqueOf` do.
    const body = typeof init?.body === 'string' ? Buffer.from(unmark(init.body)) : init?.body;
    if (input instanceof Request || init?.method?.toUpperCase() !== 'POST' || !(body instanceof Uint8Array)) {
      const message = 'The fenced fetch takes a URL and a POST whose body is a string or bytes';
      throw new Rejected(RejectionReason.TRANSPORT_FENCE_UNSUPPORTED, message);
    }
    const url = parsedUrls.memo(String(input));
    const headers: string[] = [];
    for (const [name, value] of init.headers instanceof Headers ? init.headers : new Headers(init.headers)) {
      if (name === 'authorization' || name.endsWith('key')) this.#secrets.push(value.replace(/^Bearer /, ''));
      if (name !== 'content-length' && name !== 'accept-encoding') headers.push(name, value);
    }
    this.#post = new FencedPost(this.#context, this.#reply, sink);
    this.#post.dispatch(url, headers, body, this.#pool);
  }
}
