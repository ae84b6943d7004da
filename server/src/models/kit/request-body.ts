import type { Message, Prompt } from '#proto';
import type { ModelContext } from '../model.js';
import { type Load, loadArtifacts } from './content.js';

/** Turns one conversation into JSON text, a message at a time. What it has written is final. */
export interface HistoryWriter {
  write(message: Message, load: Load): string;
  /** The rest of the body, if the history ends here. It must leave the writer as it is. */
  tail(): string;
}

export interface BodyFormat {
  /** The body up to its first message. It must not depend on `prompt.messages`. */
  head(prompt: Prompt): string;
  history(): HistoryWriter;
}

/**
 * Renders request bodies. A prompt that extends the last one of its conversation costs only its
 * new messages and a copy, and what is kept for it goes when the conversation's messages do.
 */
export function bodyRenderer(format: BodyFormat): (prompt: Prompt, context: ModelContext) => Promise<Buffer> {
  const drafts = new WeakMap<Message | Prompt, Draft>();
  return async (prompt, context) => {
    const key = prompt.messages[0] ?? prompt;
    const kept = drafts.get(key);
    // Taken out while in use, so that neither a failure nor an overlapping send meets it half written.
    drafts.delete(key);
    const draft = kept?.leadsTo(prompt) ? kept : new Draft(prompt, format);
    const added = prompt.messages.slice(draft.messages.length);
    draft.add(added, await loadArtifacts(added, context));
    drafts.set(key, draft);
    return draft.body();
  };
}

class Draft {
  readonly messages: Message[] = [];
  readonly #settings: Omit<Prompt, 'messages'>;
  readonly #writer: HistoryWriter;
  #bytes: Buffer = Buffer.alloc(0);
  #length = 0;

  constructor(prompt: Prompt, format: BodyFormat) {
    const { messages: _, ...settings } = prompt;
    this.#settings = settings;
    this.#writer = format.history();
    this.#append(format.head(prompt));
  }

  leadsTo(prompt: Prompt): boolean {
    const settings = this.#settings;
    return (
      (prompt.tools === settings.tools || prompt.tools.length + settings.tools.length === 0) &&
      prompt.systemPrompt === settings.systemPrompt &&
      prompt.thinking === settings.thinking &&
      prompt.paramsJson === settings.paramsJson &&
      prompt.outputSchemaJson === settings.outputSchemaJson &&
      prompt.summary === settings.summary &&
      this.messages.every((message, index) => message === prompt.messages[index])
    );
  }

  add(messages: readonly Message[], load: Load): void {
    for (const message of messages) {
      this.#append(this.#writer.write(message, load));
      this.messages.push(message);
    }
  }

  body(): Buffer {
    return Buffer.concat([this.#bytes.subarray(0, this.#length), Buffer.from(this.#writer.tail())]);
  }

  #append(text: string): void {
    const needed = this.#length + Buffer.byteLength(text);
    if (needed > this.#bytes.length) {
      const grown = Buffer.allocUnsafeSlow(Math.ceil(needed * 1.5) + 1024);
      this.#bytes.copy(grown, 0, 0, this.#length);
      this.#bytes = grown;
    }
    this.#length += this.#bytes.write(text, this.#length);
  }
}
