import { type Attachment, type Message, type Part, Role, type ToolResult } from '#proto';
import {
  ACCEPTS,
  callIdOf,
  fileOf,
  IMAGE_TYPES,
  inputOf,
  type Load,
  opaqueOf,
  PLAIN_TEXT,
  resultText,
  textOf,
} from '../kit/content.js';
import { members, str } from '../kit/json.js';
import type { HistoryWriter } from '../kit/request-body.js';

type Side = 'user' | 'assistant';

/** Writes `messages`. Neighbours on one side share a message, as a reply's tool results must. */
export class AnthropicHistory implements HistoryWriter {
  #side: Side | undefined;
  #endsInThinking = false;
  /** The name of each hosted-tool call that has no result yet, by id. */
  readonly #running = new Map<string, string>();

  write({ role, parts }: Message, load: Load): string {
    const side = role === Role.ASSISTANT ? 'assistant' : 'user';
    let json = role === Role.USER || role === Role.NOTE ? this.#abandonHostedCalls() : '';
    for (const part of parts) {
      const block = blockJson(part, load);
      if (!block) continue;
      if (part.kind.case === 'hosted') this.#track(block);
      json += this.#block(side, block);
      this.#endsInThinking = part.kind.case === 'reasoning';
    }
    return json;
  }

  tail(): string {
    return `${this.#close()}],"stream":true}`;
  }

  #block(side: Side, block: string): string {
    if (side === this.#side) return `,${block}`;
    const previous = this.#side ? `${this.#close()},` : '';
    this.#side = side;
    return `${previous}{"role":"${side}","content":[${block}`;
  }

  /** The API refuses a message that ends in thinking, and dropping the block would break later signatures. */
  #close(): string {
    if (!this.#side) return '';
    return this.#endsInThinking ? ',{"type":"text","text":"(no answer)"}]}' : ']}';
  }

  #track(blockJson: string): void {
    const block: { type: string; id: string; name: string; tool_use_id: string } = JSON.parse(blockJson);
    if (block.type === 'server_tool_use') this.#running.set(block.id, block.name);
    else this.#running.delete(block.tool_use_id);
  }

  /** A turn that ended while paused leaves hosted calls open, and the API refuses user text after those. */
  #abandonHostedCalls(): string {
    let json = '';
    for (const [id, name] of this.#running) {
      const type = `${name.startsWith('tool_search') ? 'tool_search' : name}_tool_result`;
      const content = { type: `${type}_error`, error_code: 'unavailable' };
      json += this.#block('assistant', JSON.stringify({ type, tool_use_id: id, content }));
      this.#endsInThinking = false;
    }
    this.#running.clear();
    return json;
  }
}

/** Empty for a part that the API would refuse: blank text, or a block whose opaque side is gone. */
function blockJson(part: Part, load: Load): string {
  const { kind, opaque } = part;
  switch (kind.case) {
    case 'text':
      return textJson(kind.value, members(opaqueOf(part, load)));
    case 'toolCall': {
      const call = kind.value;
      const extra = members(opaqueOf(part, load));
      return `{"type":"tool_use",${extra}"id":${str(callIdOf(call))},"name":${str(call.tool)},"input":${inputOf(call)}}`;
    }
    case 'toolResult':
      return resultJson(kind.value, load);
    case 'attachment':
      return attachmentJson(kind.value, load);
    default:
      return opaque ? load(opaque).toString() : '';
  }
}

const textJson = (text: string, extra = ''): string =>
  text.trim() ? `{"type":"text",${extra}"text":${str(text)}}` : '';

function resultJson(result: ToolResult, load: Load): string {
  const files = result.attachments.map((attachment) => attachmentJson(attachment, load));
  const content = [textJson(resultText(result)), ...files].filter(Boolean).join(',');
  const failed = result.outcome.case === 'error' ? ',"is_error":true' : '';
  return `{"type":"tool_result","tool_use_id":${str(callIdOf(result))}${failed}${content && `,"content":[${content}]`}}`;
}

function attachmentJson(attachment: Attachment, load: Load): string {
  const file = fileOf(attachment, ACCEPTS, load);
  const { name, mediaType, bytes } = file;
  const source =
    mediaType === PLAIN_TEXT
      ? `{"type":"text","media_type":"text/plain","data":${str(textOf(file))}}`
      : `{"type":"base64","media_type":"${mediaType}","data":"${bytes.toString('base64')}"}`;
  if (IMAGE_TYPES.includes(mediaType)) return `{"type":"image","source":${source}}`;
  return `{"type":"document",${name && `"title":${str(name)},`}"source":${source}}`;
}
