import type {
  LanguageModelV3FilePart,
  LanguageModelV3Message,
  LanguageModelV3TextPart,
  LanguageModelV3ToolResultPart,
  SharedV3ProviderOptions,
} from '@ai-sdk/provider';
import { type Attachment, type Message, type Part, Role, type ToolResult } from '#proto';
import {
  callIdOf,
  fileInWords,
  fileOf,
  inputOf,
  type Load,
  loadArtifacts,
  opaqueOf,
  PLAIN_TEXT,
  resultText,
} from '../kit/content.js';
import { parseExact } from '../kit/exact-json.js';
import type { ModelContext } from '../model.js';

type Content<Side> = Extract<LanguageModelV3Message, { role: Side }>['content'];

/** Converts histories to the AI SDK's form, each message once. */
export class MessageConverter {
  readonly #accepts: readonly string[];
  readonly #converted = new WeakMap<Message, LanguageModelV3Message[]>();

  constructor(accepts: readonly string[]) {
    this.#accepts = accepts;
  }

  async convert(messages: readonly Message[], context: ModelContext): Promise<LanguageModelV3Message[]> {
    const added = messages.filter((message) => !this.#converted.has(message));
    const load = await loadArtifacts(added, context);
    for (const message of added) this.#converted.set(message, this.#message(message, load));

    const history: LanguageModelV3Message[] = [];
    for (const message of messages.flatMap((message) => this.#converted.get(message) ?? [])) {
      // A reply's results share one message, ahead of the user messages that carry their attachments.
      const at = message.role === 'tool' ? history.findLastIndex(({ role }) => role !== 'user') : -1;
      const earlier = history[at];
      if (message.role === 'tool' && earlier?.role === 'tool') {
        history[at] = { role: 'tool', content: [...earlier.content, ...message.content] };
      } else history.push(message);
    }
    return history;
  }

  #message({ role, parts }: Message, load: Load): LanguageModelV3Message[] {
    if (role === Role.ASSISTANT) {
      const content = parts.flatMap((part) => replyPart(part, load));
      return content.some(({ type }) => type !== 'reasoning') ? [{ role: 'assistant', content }] : [];
    }
    const results: Content<'tool'> = [];
    const content: Content<'user'> = [];
    for (const { kind } of parts) {
      if (kind.case === 'text' && kind.value.trim()) content.push(textPart(kind.value));
      if (kind.case === 'attachment') content.push(this.#file(kind.value, load));
      if (kind.case !== 'toolResult') continue;
      results.push(resultPart(kind.value));
      // Not every provider takes a file inside a result; some would print it as base64 text.
      content.push(...kind.value.attachments.map((attachment) => this.#file(attachment, load)));
    }
    const sides: LanguageModelV3Message[] = [
      { role: 'tool', content: results },
      { role: 'user', content },
    ];
    return sides.filter((side) => side.content.length > 0);
  }

  #file(attachment: Attachment, load: Load): LanguageModelV3FilePart | LanguageModelV3TextPart {
    const file = fileOf(attachment, this.#accepts, load);
    if (file.mediaType === PLAIN_TEXT) return textPart(fileInWords(file));
    return {
      type: 'file',
      mediaType: file.mediaType,
      filename: file.name || undefined,
      data: file.bytes.toString('base64'),
    };
  }
}

const textPart = (text: string): LanguageModelV3TextPart => ({ type: 'text', text: text.toWellFormed() });

function replyPart(part: Part, load: Load): Content<'assistant'> {
  const { kind, opaque } = part;
  const providerOptions = opaque && (opaqueOf(part, load) as SharedV3ProviderOptions);
  if (kind.case === 'text' && kind.value.trim()) return [{ ...textPart(kind.value), providerOptions }];
  if (kind.case === 'reasoning') return [{ type: 'reasoning', text: kind.value, providerOptions }];
  if (kind.case !== 'toolCall') return [];
  const input = parseExact(inputOf(kind.value));
  return [{ type: 'tool-call', toolCallId: callIdOf(kind.value), toolName: kind.value.tool, input, providerOptions }];
}

const resultPart = (result: ToolResult): LanguageModelV3ToolResultPart => ({
  type: 'tool-result',
  toolCallId: callIdOf(result),
  toolName: result.tool,
  output: { type: result.outcome.case === 'error' ? 'error-text' : 'text', value: resultText(result).toWellFormed() },
});
