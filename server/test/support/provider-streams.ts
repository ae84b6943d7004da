import { type Dialect, sign } from './provider-history.js';

/** What the model says. */
export interface Content {
  thinking?: string;
  /** A string is streamed word by word; a list gives the deltas. */
  text?: string | string[];
  toolCalls?: { tool: string; input?: unknown; inputJson?: string; id?: string }[];
  /** Anthropic blocks or Responses items, sent whole after the thinking. */
  hosted?: object[];
  finish?: 'complete' | 'truncated' | 'refused' | 'paused';
  /** Defaults to 10 and 5. `inputTokens` excludes cached tokens. */
  usage?: { inputTokens: number; outputTokens: number; cacheReadTokens?: number; cacheWriteTokens?: number };
}

/** A stream, cut where the text deltas are, since those are paced and faults follow them. */
export interface Frames {
  start: string[];
  before: string[];
  deltas: string[];
  after: string[];
}

export const frame = (event) =>
  `${event.type ? `event: ${event.type}\n` : ''}data: ${typeof event === 'string' ? event : JSON.stringify(event)}\n\n`;

const halves = (text: string) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)];

/** `serial` makes the reply's ids unique. */
export function framesOf(dialect: Dialect, content: Content, serial: number): Frames {
  const { text = [], toolCalls = [], hosted = [], finish = 'complete' } = content;
  const events = { anthropic, responses, chat }[dialect]({
    thinking: content.thinking,
    words: typeof text === 'string' ? text.split(/(?<=\s)(?=\S)/).filter(Boolean) : text,
    calls: toolCalls.map(({ tool, input = {}, inputJson = JSON.stringify(input), id }, index) => ({
      name: tool,
      json: inputJson,
      id: id ?? `call_${serial}_${index}`,
    })),
    usage: { cacheReadTokens: 0, cacheWriteTokens: 0, ...(content.usage ?? { inputTokens: 10, outputTokens: 5 }) },
    hosted,
    finish,
    serial,
  });
  const { start, before, deltas, after } = events;
  return { start: start.map(frame), before: before.map(frame), deltas: deltas.map(frame), after: after.map(frame) };
}

function anthropic({ thinking, words, calls, hosted, finish, usage, serial }) {
  let next = 0;
  const block = (content_block, deltas: object[]) => {
    const index = next++;
    return [
      { type: 'content_block_start', index, content_block },
      ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
      { type: 'content_block_stop', index },
    ];
  };
  const thought =
    thinking === undefined
      ? []
      : block({ type: 'thinking', thinking: '', signature: '' }, [
          ...halves(thinking).map((part) => ({ type: 'thinking_delta', thinking: part })),
          { type: 'signature_delta', signature: sign(thinking) },
        ]);
  const whole = hosted.flatMap((content) => block(content, []));
  const deltas = words.map((text) => ({ type: 'text_delta', text }));
  const said = words.length > 0 ? block({ type: 'text', text: '', citations: null }, deltas) : [];
  const called = calls.flatMap(({ id, name, json }) =>
    block(
      { type: 'tool_use', id, name, input: {}, caller: { type: 'direct' } },
      halves(json).map((partial_json) => ({ type: 'input_json_delta', partial_json })),
    ),
  );
  const complete = calls.length > 0 ? 'tool_use' : 'end_turn';
  const stop_reason = { complete, truncated: 'max_tokens', refused: 'refusal', paused: 'pause_turn' }[finish];
  const counts = {
    input_tokens: usage.inputTokens,
    output_tokens: 0,
    cache_read_input_tokens: usage.cacheReadTokens,
    cache_creation_input_tokens: usage.cacheWriteTokens,
  };
  const message = {
    id: `msg_${serial}`,
    type: 'message',
    role: 'assistant',
    model: 'test',
    content: [],
    usage: counts,
  };
  return {
    start: [{ type: 'message_start', message }, { type: 'ping' }],
    before: [...thought, ...whole, ...said.slice(0, 1)],
    deltas: said.slice(1, -1),
    after: [
      ...said.slice(-1),
      ...called,
      {
        type: 'message_delta',
        delta: { stop_reason, stop_sequence: null },
        usage: { output_tokens: usage.outputTokens },
      },
      { type: 'message_stop' },
    ],
  };
}

function responses({ thinking, words, calls, hosted, finish, usage, serial }) {
  const output: object[] = [];
  const item = (whole, empty: object, deltas: object[]) => {
    const output_index = output.push(whole) - 1;
    return [
      { type: 'response.output_item.added', output_index, item: { ...whole, ...empty } },
      ...deltas.map((delta) => ({ ...delta, output_index, item_id: whole.id })),
      { type: 'response.output_item.done', output_index, item: whole },
    ];
  };
  const summary = [{ type: 'summary_text', text: thinking }];
  const thought =
    thinking === undefined
      ? []
      : item(
          { type: 'reasoning', id: `rs_${serial}`, summary, encrypted_content: sign(thinking) },
          { summary: [], encrypted_content: 'partial' },
          halves(thinking).map((delta) => ({ type: 'response.reasoning_summary_text.delta', summary_index: 0, delta })),
        );
  const whole = hosted.flatMap((content) => item(content, {}, []));
  const content = [{ type: 'output_text', text: words.join(''), annotations: [] }];
  const said =
    words.length === 0
      ? []
      : item(
          { type: 'message', id: `msg_${serial}`, role: 'assistant', status: 'completed', content },
          { status: 'in_progress', content: [] },
          words.map((delta) => ({ type: 'response.output_text.delta', content_index: 0, delta })),
        );
  const called = calls.flatMap(({ id, name, json }) =>
    item(
      { type: 'function_call', id: `fc_${id}`, call_id: id, name, arguments: json, status: 'completed' },
      { arguments: '', status: 'in_progress' },
      halves(json).map((delta) => ({ type: 'response.function_call_arguments.delta', delta })),
    ),
  );
  const reason = { truncated: 'max_output_tokens', refused: 'content_filter' }[finish];
  const response = { id: `resp_${serial}`, object: 'response', created_at: 1, model: 'test' };
  const counts = {
    input_tokens: usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens,
    input_tokens_details: { cached_tokens: usage.cacheReadTokens, cache_write_tokens: usage.cacheWriteTokens },
    output_tokens: usage.outputTokens,
  };
  const status = reason ? 'incomplete' : 'completed';
  const ended = { ...response, status, output, usage: counts, incomplete_details: reason ? { reason } : null };
  return {
    start: [{ type: 'response.created', response }],
    before: [...thought, ...whole, ...said.slice(0, 1)],
    deltas: said.slice(1, -1),
    after: [...said.slice(-1), ...called, { type: `response.${status}`, response: ended }],
  };
}

/** Reasoning comes as OpenRouter sends it, since OpenAI's own Chat Completions has none. */
function chat({ thinking, words, calls, finish, usage, serial }) {
  const base = { id: `chatcmpl_${serial}`, object: 'chat.completion.chunk', created: 1, model: 'test' };
  const chunk = (delta: object, finish_reason = null) => ({ ...base, choices: [{ index: 0, delta, finish_reason }] });
  const detail = (fields: object) => [{ type: 'reasoning.text', index: 0, ...fields }];
  const thought =
    thinking === undefined
      ? []
      : [
          ...halves(thinking).map((text) => chunk({ reasoning: text, reasoning_details: detail({ text }) })),
          chunk({ reasoning_details: detail({ signature: sign(thinking) }) }),
        ];
  const called = calls.flatMap(({ id, name, json }, index) => [
    chunk({ tool_calls: [{ index, id, type: 'function', function: { name, arguments: '' } }] }),
    ...halves(json).map((part) => chunk({ tool_calls: [{ index, function: { arguments: part } }] })),
  ]);
  const reason =
    { truncated: 'length', refused: 'content_filter' }[finish] ?? (calls.length > 0 ? 'tool_calls' : 'stop');
  const counts = {
    prompt_tokens: usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens,
    prompt_tokens_details: { cached_tokens: usage.cacheReadTokens, cache_write_tokens: usage.cacheWriteTokens },
    completion_tokens: usage.outputTokens,
  };
  return {
    start: [chunk({ role: 'assistant', content: '' })],
    before: thought,
    deltas: words.map((content) => chunk({ content })),
    after: [...called, chunk({}, reason), { ...base, choices: [], usage: counts }, '[DONE]'],
  };
}

const ERRORS = {
  rate_limited: [429, 'rate_limit_error', 429, 'rate_limit_exceeded', 'Too many requests'],
  overloaded: [529, 'overloaded_error', 503, 'server_is_overloaded', 'Overloaded'],
  server_error: [500, 'api_error', 500, 'server_error', 'Internal server error'],
  prompt_too_long: [400, 'invalid_request_error', 400, 'context_length_exceeded', 'prompt is too long: 9 tokens > 8'],
  invalid_request: [400, 'invalid_request_error', 400, 'invalid_value', 'Could not process the request'],
  unauthorized: [401, 'authentication_error', 401, 'invalid_api_key', 'Incorrect API key'],
  out_of_credit: [402, 'billing_error', 429, 'insufficient_quota', 'Check your plan'],
} as const;

export type ErrorKind = keyof typeof ERRORS;

/** An error as a response, and as an event for a stream that has begun. */
export function errorOf(dialect: Dialect, kind: ErrorKind, text?: string) {
  const [anthropicStatus, type, status, code, standard] = ERRORS[kind];
  const message = text ?? standard;
  if (dialect === 'anthropic') {
    const body = { type: 'error', error: { type, message } };
    return { status: anthropicStatus, body, event: body };
  }
  const body = { error: { message, type: status < 500 ? 'invalid_request_error' : 'server_error', param: null, code } };
  const failed = {
    type: 'response.failed',
    sequence_number: 1,
    response: { status: 'failed', error: { code, message } },
  };
  return { status, body, event: dialect === 'chat' ? body : failed };
}
