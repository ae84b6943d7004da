import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { type Client, createClient, type Transport } from '@connectrpc/connect';
import {
  type ArtifactRef,
  type ContextGrant,
  ContextGrantSchema,
  type LookupResponse,
  type MessageSchema,
  type ModelInfo,
  ModelService,
  type PartSchema,
  PromptSchema,
  Role,
} from '#proto';
import { type Case, skip } from '../runner/case.js';
import type { Trial } from '../runner/trial.js';
import { refOf, textPart, unique } from '../wire/content.js';
import { traced } from '../wire/traced.js';
import { Context, type ContextHooks } from './context.js';
import type { Dialect } from './dialects/dialect.js';
import { Sending } from './sending.js';
import type { Reply, Upstream } from './upstream.js';

export type AdapterCase = Case<AdapterRig>;

/** What all cases share. */
export interface Bench {
  readonly transport: Transport;
  readonly token: string;
  readonly info: ModelInfo;
  readonly contextUrl: string;
  readonly contexts: Map<string, Context>;
  readonly upstream: Upstream;
  /** Learned from the first request. */
  readonly dialect?: Dialect;
}

export interface SendOptions extends ContextHooks {
  readonly reply?: Reply;
  readonly prompt?: Pick<MessageInitShape<typeof PromptSchema>, 'systemPrompt' | 'tools' | 'thinking'>;
  /** What comes before the last user message. */
  readonly history?: readonly MessageInitShape<typeof MessageSchema>[];
  /** Added to the last user message. */
  readonly parts?: readonly MessageInitShape<typeof PartSchema>[];
  readonly client?: Client<typeof ModelService>;
}

/** Plays the host of one session. */
export class AdapterRig {
  readonly model: Client<typeof ModelService>;
  readonly #sessionId = unique();
  readonly #artifacts = new Map<string, Uint8Array>();
  #epoch = 0;

  constructor(
    readonly bench: Bench,
    readonly trial: Trial,
  ) {
    this.model = this.withToken(bench.token);
  }

  withToken(token: string | undefined): Client<typeof ModelService> {
    return createClient(ModelService, traced(this.bench.transport, this.trial, token));
  }

  store(data: Uint8Array, mediaType: string): ArtifactRef {
    const ref = refOf(data, mediaType);
    this.#artifacts.set(ref.sha256, data);
    return ref;
  }

  send({ reply = {}, prompt, history = [], parts = [], client = this.model, ...hooks }: SendOptions = {}): Sending {
    const marker = unique();
    const requestId = unique();
    const messages = [...history, { role: Role.USER, parts: [textPart(marker), ...parts] }];
    const bytes = toBinary(PromptSchema, create(PromptSchema, { ...prompt, messages }));
    const [context, grant] = this.#grant(hooks);
    const upstream = this.bench.upstream.expect(marker, reply, this.trial.trace);
    async function* open(options: { signal: AbortSignal }) {
      try {
        yield* client.send({ requestId, prompt: bytes, context: grant, attempt: 1 }, options);
      } finally {
        context.stale = true;
      }
    }
    return new Sending(this.trial, open, { requestId, context, upstream });
  }

  async lookup(requestId: string, hooks: ContextHooks = {}): Promise<{ found: LookupResponse; context: Context }> {
    if (!this.bench.info.lookup) skip('The adapter declares no lookup.');
    const [context, grant] = this.#grant(hooks);
    const found = await this.model.lookup({ requestId, context: grant });
    context.stale = true;
    return { found, context };
  }

  needsPng(): void {
    if (!this.bench.info.accepts.includes('image/png')) skip('The adapter does not accept image/png.');
  }

  #grant(hooks: ContextHooks): [Context, ContextGrant] {
    const { contexts, contextUrl: url } = this.bench;
    const context = new Context(this.trial.trace, this.#artifacts, hooks);
    contexts.set(context.token, context);
    const grant = { url, token: context.token, sessionId: this.#sessionId, epoch: ++this.#epoch };
    return [context, create(ContextGrantSchema, grant)];
  }
}
