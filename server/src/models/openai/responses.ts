import { type Attachment, type Message, type Part, type Prompt, Role, type ToolResult } from '#proto';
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
import { hostedToolsIn, objectParam } from '../kit/params.js';
import type { HistoryWriter } from '../kit/request-body.js';
import { COMMON_PARAMS, type Dialect, functionMembers } from './dialect.js';
import { effortOf, reasons, showsThinking } from './generations.js';
import { outputFormat } from './output-format.js';
import { responsesReader } from './responses-reader.js';

/** The Responses API, used without state: the session's log is the only history. */
export const responses: Dialect = {
  path: '/responses',
  paramRules: {
    reserved: ['model', 'input', 'instructions', 'stream', 'background', 'previous_response_id', 'conversation'],
    open: [...COMMON_PARAMS, 'max_output_tokens', 'max_tool_calls', 'reasoning', 'text', 'tools', 'safety_identifier'],
    hostedTools: ['web_search'],
  },
  head,
  history: (accepts) => new ResponsesHistory(accepts),
  reader: (reply) => ({ read: responsesReader(reply) }),
};

function head(model: string, { tools: hosted, text, ...params }: JsonObject, prompt: Prompt): string {
  const { system, format } = outputFormat(prompt);
  const reasoning = {
    effort: effortOf(model, prompt.thinking),
    summary: reasons(model) && showsThinking(prompt.thinking) ? 'auto' : undefined,
    ...objectParam(params.reasoning),
  };
  // Left unset, `strict` would make every optional property of a tool required.
  const functions = prompt.tools.map((tool) => `{"type":"function","strict":false,${functionMembers(tool)}}`);
  const tools = [...functions, ...hostedToolsIn(hosted)];
  const toolChoice = prompt.summary ? 'none' : params.tool_choice;
  const fields = members({
    model,
    store: false,
    include: reasons(model) ? ['reasoning.encrypted_content'] : undefined,
    ...params,
    reasoning: Object.values(reasoning).some(Boolean) ? reasoning : undefined,
    tool_choice: tools.length > 0 ? toolChoice : undefined,
    instructions: system.toWellFormed() || undefined,
    text: format ? undefined : text,
  });
  const style = members({ ...objectParam(text), format: null });
  const output = format ? `"text":{${style}"format":{"type":"json_schema",${format}}},` : '';
  return `{${fields}${output}${listMember('tools', tools)}"input":[`;
}

class ResponsesHistory implements HistoryWriter {
  readonly #accepts: readonly string[];
  #empty = true;

  constructor(accepts: readonly string[]) {
    this.#accepts = accepts;
  }

  write({ role, parts }: Message, load: Load): string {
    const items = role === Role.ASSISTANT ? replyItems(parts, load) : this.#inputItems(parts, load);
    if (items.length === 0) return '';
    const comma = this.#empty ? '' : ',';
    this.#empty = false;
    return comma + items.join(',');
  }

  tail(): string {
    return '],"stream":true}';
  }

  #inputItems(parts: readonly Part[], load: Load): string[] {
    const items: string[] = [];
    const content: string[] = [];
    for (const { kind } of parts) {
      if (kind.case === 'toolResult') items.push(this.#result(kind.value, load));
      if (kind.case === 'text') content.push(inputText(kind.value));
      if (kind.case === 'attachment') content.push(this.#file(kind.value, load));
    }
    return content.length > 0 ? [...items, `{"role":"user","content":[${content.join(',')}]}`] : items;
  }

  #result(result: ToolResult, load: Load): string {
    const text = resultText(result);
    const files = result.attachments.map((attachment) => this.#file(attachment, load));
    const output = files.length > 0 ? `[${inputText(text)},${files.join(',')}]` : str(text);
    return `{"type":"function_call_output","call_id":${str(callIdOf(result))},"output":${output}}`;
  }

  #file(attachment: Attachment, load: Load): string {
    const file = fileOf(attachment, this.#accepts, load);
    if (file.mediaType === PLAIN_TEXT) return inputText(fileInWords(file));
    const url = str(dataUrlOf(file));
    if (file.mediaType.startsWith('image/')) return `{"type":"input_image","detail":"auto","image_url":${url}}`;
    return `{"type":"input_file","filename":${str(file.name || 'document.pdf')},"file_data":${url}}`;
  }
}

const inputText = (text: string): string => `{"type":"input_text","text":${str(text)}}`;

/**
 * The API ties a reply's items together by id: it refuses reasoning that nothing follows, and an
 * item with an id whose reasoning is missing, as it is after a compaction or a change of prompt.
 */
function replyItems(parts: readonly Part[], load: Load): string[] {
  const said = parts.slice(0, parts.findLastIndex(({ kind }) => kind.case !== 'reasoning') + 1);
  const reasoned = said.some(({ kind, opaque }) => kind.case === 'reasoning' && opaque);
  return said.flatMap((part) => {
    const { kind, opaque } = part;
    if (kind.case !== 'text' && kind.case !== 'toolCall') return opaque && reasoned ? load(opaque).toString() : [];
    const { id, ...extra } = opaqueOf(part, load);
    const fields = members(reasoned ? { id, ...extra } : extra);
    if (kind.case === 'text') {
      const content = `[{"type":"output_text","text":${str(kind.value)},"annotations":[]}]`;
      return `{"type":"message",${fields}"role":"assistant","status":"completed","content":${content}}`;
    }
    const call = kind.value;
    const named = `"call_id":${str(callIdOf(call))},"name":${str(call.tool)}`;
    return `{"type":"function_call",${fields}${named},"arguments":${str(inputOf(call))}}`;
  });
}
