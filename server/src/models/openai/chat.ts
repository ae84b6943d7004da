import { type Attachment, type Message, type Part, type Prompt, Role } from '#proto';
import type { JsonObject } from '../../json.js';
import {
  callIdOf,
  dataUrlOf,
  fileInWords,
  fileOf,
  inputOf,
  type Load,
  opaqueOf,
  PLAIN_TEXT,
  resultText,
} from '../kit/content.js';
import { listMember, members, str } from '../kit/json.js';
import { hostedToolsIn } from '../kit/params.js';
import type { HistoryWriter } from '../kit/request-body.js';
import { ChatReader } from './chat-reader.js';
import { COMMON_PARAMS, type Dialect, functionMembers } from './dialect.js';
import { effortOf, isOpenAiModel } from './generations.js';
import { outputFormat } from './output-format.js';

/** Chat Completions, as OpenAI and the servers that imitate it speak it. */
export const chat: Dialect = {
  path: '/chat/completions',
  paramRules: {
    reserved: ['model', 'messages', 'stream', 'n'],
    open: [
      ...COMMON_PARAMS,
      ...['max_tokens', 'max_completion_tokens', 'stop', 'seed', 'reasoning_effort', 'verbosity'],
      ...['top_k', 'min_p', 'frequency_penalty', 'presence_penalty'],
    ],
    hostedTools: [],
  },
  head,
  history: (accepts) => new ChatHistory(accepts),
  reader: (reply) => new ChatReader(reply),
};

function head(model: string, { tools: hosted, ...params }: JsonObject, prompt: Prompt): string {
  const functions = prompt.tools.map((tool) => `{"type":"function","function":{${functionMembers(tool)}}}`);
  const tools = [...functions, ...hostedToolsIn(hosted)];
  // Other servers enforce a schema with a grammar, which leaves the model no way to call a tool.
  const { system, format } = outputFormat(prompt, isOpenAiModel(model) || tools.length === 0);
  const toolChoice = prompt.summary ? 'none' : params.tool_choice;
  const fields = members({
    model,
    stream_options: { include_usage: true },
    reasoning_effort: effortOf(model, prompt.thinking),
    ...params,
    ...(format && { response_format: null }),
    tool_choice: tools.length > 0 ? toolChoice : undefined,
  });
  const output = format ? `"response_format":{"type":"json_schema","json_schema":{${format}}},` : '';
  const first = system && `{"role":"system","content":${str(system)}},`;
  return `{${fields}${output}${listMember('tools', tools)}"messages":[${first}`;
}

/** Text, or the JSON of a content part that holds a file. */
type UserContent = string | { readonly json: string };

/**
 * User content is held back until the next reply. That joins neighbours, which many chat templates
 * insist on, and moves attachments out of tool messages, which hold only text.
 */
class ChatHistory implements HistoryWriter {
  readonly #accepts: readonly string[];
  #held: UserContent[] = [];
  #empty = true;

  constructor(accepts: readonly string[]) {
    this.#accepts = accepts;
  }

  write({ role, parts }: Message, load: Load): string {
    if (role === Role.ASSISTANT) {
      const message = assistantJson(parts, load);
      if (!message) return '';
      const before = this.#add(userJson(this.#held));
      this.#held = [];
      return before + this.#add(message);
    }
    let json = '';
    for (const { kind } of parts) {
      if (kind.case === 'text') this.#held.push(kind.value);
      if (kind.case === 'attachment') this.#hold(kind.value, load);
      if (kind.case !== 'toolResult') continue;
      const [id, content] = [callIdOf(kind.value), resultText(kind.value)];
      json += this.#add(`{"role":"tool","tool_call_id":${str(id)},"content":${str(content)}}`);
      if (kind.value.attachments.length > 0) this.#held.push(`Attached to the result of tool call ${id}:`);
      for (const attachment of kind.value.attachments) this.#hold(attachment, load);
    }
    return json;
  }

  tail(): string {
    return `${this.#separated(userJson(this.#held))}],"stream":true}`;
  }

  #separated(message: string): string {
    return message && !this.#empty ? `,${message}` : message;
  }

  #add(message: string): string {
    const json = this.#separated(message);
    this.#empty &&= !message;
    return json;
  }

  #hold(attachment: Attachment, load: Load): void {
    const file = fileOf(attachment, this.#accepts, load);
    if (file.mediaType === PLAIN_TEXT) return void this.#held.push(fileInWords(file));
    const url = str(dataUrlOf(file));
    const json = file.mediaType.startsWith('image/')
      ? `{"type":"image_url","image_url":{"url":${url}}}`
      : `{"type":"file","file":{"filename":${str(file.name || 'document.pdf')},"file_data":${url}}}`;
    this.#held.push({ json });
  }
}

/** Plain text goes as a string, the only form that every server takes. */
function userJson(content: readonly UserContent[]): string {
  if (content.length === 0) return '';
  if (content.every((item) => typeof item === 'string'))
    return `{"role":"user","content":${str(content.join('\n\n'))}}`;
  const items = content.map((item) => (typeof item === 'string' ? `{"type":"text","text":${str(item)}}` : item.json));
  return `{"role":"user","content":[${items.join(',')}]}`;
}

function assistantJson(parts: readonly Part[], load: Load): string {
  let text = '';
  let reasoning: JsonObject = {};
  const calls: string[] = [];
  for (const part of parts) {
    const { kind } = part;
    if (kind.case === 'text') text += kind.value;
    if (kind.case === 'reasoning') reasoning = opaqueOf(part, load);
    if (kind.case !== 'toolCall') continue;
    const call = `"function":{"name":${str(kind.value.tool)},"arguments":${str(inputOf(kind.value))}}`;
    calls.push(`{"id":${str(callIdOf(kind.value))},"type":"function",${members(opaqueOf(part, load))}${call}}`);
  }
  if (!text && calls.length === 0) return '';
  const content = text ? str(text) : 'null';
  return `{"role":"assistant",${members(reasoning)}${listMember('tool_calls', calls)}"content":${content}}`;
}
