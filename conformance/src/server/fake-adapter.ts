import { create, fromBinary, type MessageInitShape } from '@bufbuild/protobuf';
import {
  type Client,
  Code,
  ConnectError,
  type ConnectRouter,
  createClient,
  type HandlerContext,
} from '@connectrpc/connect';
import { connectNodeAdapter } from '@connectrpc/connect-node';
import {
  type ContextGrant,
  FinishReason,
  type LookupResponseSchema,
  ModelChunkSchema,
  ModelContextService,
  type ModelInfoSchema,
  ModelService,
  type Prompt,
  PromptSchema,
  type RejectionSchema,
  type SendRequest,
} from '#proto';
import { skip } from '../runner/case.js';
import { present } from '../runner/expect.js';
import { textPart, unique } from '../wire/content.js';
import { type Listener, type ListenOptions, listen } from '../wire/listen.js';
import { rpcName } from '../wire/traced.js';
import type { ServerRig } from './rig.js';
import type { Fields } from './script.js';

export type Chunk = MessageInitShape<typeof ModelChunkSchema>;

export interface Received {
  readonly requestId: string;
  readonly grant: ContextGrant;
  readonly context: Client<typeof ModelContextService>;
  /** How many calls of this kind came before. */
  readonly index: number;
}

export interface ReceivedSend extends Received {
  readonly request: SendRequest;
  readonly prompt: Prompt;
}

/** What a case's adapter does. */
export interface Behaviour {
  readonly info?: Fields<MessageInitShape<typeof ModelInfoSchema>>;
  send(call: ReceivedSend): AsyncIterable<Chunk>;
  lookup?(call: Received): Promise<MessageInitShape<typeof LookupResponseSchema>>;
}

export interface FakeAdapter {
  /** The model's name on the server. */
  readonly model: string;
  readonly sends: ReceivedSend[];
  readonly lookups: Received[];
  readonly cancelled: string[];
}

export const completion = { finishReason: FinishReason.COMPLETE, usage: { inputTokens: 3n, outputTokens: 2n } };
export const done: Chunk = { kind: { case: 'done', value: completion } };
export const delta = (value: string): Chunk => ({ kind: { case: 'textDelta', value } });
export const answer = (text: string): Chunk[] => [delta(text), { kind: { case: 'part', value: textPart(text) } }, done];
export const rejected = (value: MessageInitShape<typeof RejectionSchema>): Chunk => ({
  kind: { case: 'rejected', value },
});

/** An adapter that fences, then gives the chunks for that call, or throws an error. The last entry repeats. */
export const replying = (...replies: (readonly (Chunk | Error)[])[]): Behaviour => ({
  async *send({ context, index }) {
    await context.fence({});
    for (const item of replies[Math.min(index, replies.length - 1)] ?? []) {
      if (item instanceof Error) throw item;
      yield item;
    }
  },
});

interface Entry extends FakeAdapter {
  readonly behaviour: Behaviour;
  readonly rig: ServerRig;
}

/** One ModelService for all cases, which tells their adapters apart by token. */
export class FakeAdapters {
  readonly #entries = new Map<string, Entry>();
  #listener: Promise<Listener> | undefined;

  constructor(private readonly options: ListenOptions) {}

  /** Listens on first use. */
  async url(): Promise<string> {
    this.#listener ??= listen(connectNodeAdapter({ routes: (router) => this.#routes(router) }), this.options);
    return (await this.#listener).url;
  }

  async register(rig: ServerRig, behaviour: Behaviour, model: string): Promise<FakeAdapter> {
    const token = unique();
    const entry: Entry = { model, sends: [], lookups: [], cancelled: [], behaviour, rig };
    this.#entries.set(token, entry);
    await rig.host.registerAdapter({ name: model, url: await this.url(), token });
    return entry;
  }

  async close(): Promise<void> {
    await this.#listener?.then(
      (listener) => listener.close(),
      () => {},
    );
  }

  #entry<T>({ requestHeader, method }: HandlerContext, request: T): Entry {
    const entry = this.#entries.get(requestHeader.get('authorization')?.replace(/^Bearer /i, '') ?? '');
    if (!entry) throw new ConnectError('Not the token that was registered', Code.Unauthenticated);
    entry.rig.trial.trace.note('<', rpcName(method), request);
    return entry;
  }

  #routes(router: ConnectRouter): void {
    const received = (
      { rig }: Entry,
      requestId: string,
      offered: ContextGrant | undefined,
      index: number,
    ): Received => {
      const grant = present('the context', offered);
      const context = createClient(ModelContextService, rig.as(grant.token, new URL(grant.url)).transport);
      return { requestId, grant, context, index };
    };
    const entryOf = this.#entry.bind(this);
    router.service(ModelService, {
      getInfo(request, call) {
        const { model, behaviour } = entryOf(call, request);
        return { info: { name: model, adapter: 'conformance', lookup: !!behaviour.lookup, ...behaviour.info } };
      },
      async *send(request, call) {
        const entry = entryOf(call, request);
        const base = received(entry, request.requestId, request.context, entry.sends.length);
        const send = { ...base, request, prompt: fromBinary(PromptSchema, request.prompt) };
        entry.sends.push(send);
        for await (const chunk of entry.behaviour.send(send)) {
          entry.rig.trial.trace.message('>', rpcName(call.method), ModelChunkSchema, create(ModelChunkSchema, chunk));
          yield chunk;
        }
      },
      async lookup(request, call) {
        const entry = entryOf(call, request);
        const lookup = received(entry, request.requestId, request.context, entry.lookups.length);
        entry.lookups.push(lookup);
        const response = (await entry.behaviour.lookup?.(lookup)) ?? {};
        entry.rig.trial.trace.note('>', rpcName(call.method), response);
        return response;
      },
      cancel(request, call) {
        entryOf(call, request).cancelled.push(request.requestId);
        return {};
      },
    });
  }
}

export function adaptersOf(t: ServerRig): FakeAdapters {
  t.needsAdmin();
  return t.deployment.adapters ?? skip('The server must be able to reach the runner: pass --host and --advertise.');
}

/** Registers an adapter for the length of the case. */
export function fakeAdapter(t: ServerRig, behaviour: Behaviour): Promise<FakeAdapter> {
  const adapters = adaptersOf(t);
  const name = unique();
  t.cleanUp(({ host }) => host.unregisterAdapter({ name }));
  return adapters.register(t, behaviour, name);
}
