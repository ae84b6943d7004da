import { createHash, type Hash } from 'node:crypto';
import { create, toBinary } from '@bufbuild/protobuf';
import type { Pin } from '#log';
import { type Message, type MessageRange, type Prompt, PromptSchema } from '#proto';
import { summaryPrompt } from './compaction.js';
import { type History, messagesOf, withholdAttachments } from './history.js';
import { readOutputTool } from './policy.js';
import { present, type SessionState } from './state.js';

export interface Rendering {
  readonly prompt: Prompt;
  readonly sha256: Uint8Array;
  readonly length: number;
  bytes(): Uint8Array;
}

/**
 * Renders a session's requests. Concatenated protobuf messages merge, so a step encodes and hashes
 * only what it adds. The result never depends on what was rendered before.
 */
export class Renderer {
  private cache?: Prefix;

  render(state: SessionState, summarizes?: MessageRange): Rendering {
    if (summarizes) return new Prefix(present(state.pin, 'pin'), summaryPrompt(state, summarizes)).rendering();
    return this.prefixFor(state).rendering();
  }

  /** The provider's tool call ids in the session's next request. */
  providerIds(state: SessionState): ReadonlySet<string> {
    return this.prefixFor(state).providerIds;
  }

  private prefixFor({ pin: maybePin, history }: SessionState): Prefix {
    const pin = present(maybePin, 'pin');
    const hasExcerpt = history?.hasExcerpt ?? false;
    let prefix = this.cache;
    if (
      prefix?.pin !== pin ||
      (prefix.history?.hasExcerpt ?? false) !== hasExcerpt ||
      !startsWith(history, prefix.history)
    ) {
      prefix = new Prefix(pin, header(pin, hasExcerpt));
      this.cache = prefix;
    }
    prefix.extendTo(history);
    return prefix;
  }
}

const noPrompt = create(PromptSchema);

class Prefix {
  history?: History;
  readonly providerIds = new Set<string>();
  private readonly messages: Message[];
  private readonly hash: Hash = createHash('sha256');
  private length = 0;
  /** Asked for twice a step: to record the request, and to send it. */
  private latest?: Rendering;
  /** Kept only for a remote adapter, which needs the bytes on every step. */
  private readonly encoded?: Uint8Array[];

  constructor(
    readonly pin: Pin,
    private readonly header: Prompt,
  ) {
    this.messages = [...header.messages];
    if (pin.model?.remote) this.encoded = [];
    this.encode(header);
  }

  extendTo(history: History | undefined): void {
    if (history === this.history) return;
    const accepts = this.pin.model?.accepts ?? [];
    const messages = messagesOf(history, this.history)
      .filter(({ parts }) => parts.length > 0)
      .map((message) => withholdAttachments(message, (mediaType) => accepts.includes(mediaType)));
    for (const message of messages) {
      this.messages.push(message);
      for (const { kind } of message.parts)
        if (kind.case === 'toolCall') this.providerIds.add(kind.value.providerId || kind.value.id);
    }
    this.encode({ ...noPrompt, messages });
    this.history = history;
    this.latest = undefined;
  }

  rendering(): Rendering {
    if (this.latest) return this.latest;
    const prompt = { ...this.header, messages: this.messages.slice() };
    const { encoded, length } = this;
    const bytes = (): Uint8Array => (encoded ? Buffer.concat(encoded, length) : toBinary(PromptSchema, prompt));
    this.latest = { prompt, length, sha256: this.hash.copy().digest(), bytes };
    return this.latest;
  }

  private encode(prompt: Prompt): void {
    const bytes = toBinary(PromptSchema, prompt);
    this.hash.update(bytes);
    this.length += bytes.length;
    this.encoded?.push(bytes);
  }
}

function startsWith(history: History | undefined, prefix: History | undefined): boolean {
  let node = history;
  while (node && node !== prefix) node = node.previous;
  return node === prefix;
}

function header({ settings, model }: Pin, hasExcerpt: boolean): Prompt {
  const tools = [...(settings?.tools?.tools ?? []), ...(hasExcerpt ? [readOutputTool] : [])];
  const schema = settings?.outputSchemaJson ?? '';
  const inWords =
    schema && !model?.structuredOutput
      ? `Your final answer must be one JSON value, with nothing around it, that satisfies this JSON Schema:\n${schema}`
      : '';
  return create(PromptSchema, {
    systemPrompt: [settings?.systemPrompt, inWords].filter(Boolean).join('\n\n'),
    tools: tools.map(({ name, description, inputSchemaJson }) => ({
      name,
      description,
      inputSchemaJson: inputSchemaJson || '{"type":"object"}',
    })),
    thinking: settings?.thinking,
    paramsJson: settings?.paramsJson,
    outputSchemaJson: inWords ? '' : schema,
  });
}
