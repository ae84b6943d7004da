import { type Dialect, type Failure, halves, sse, textPieces } from './dialect.js';

const failures: Record<Failure, readonly [status: number, type: string, code: string | null, message: string]> = {
  rate_limited: [429, 'requests', 'rate_limit_exceeded', 'Too many requests this minute.'],
  overloaded: [503, 'service_unavailable_error', 'server_is_overloaded', 'The server is overloaded.'],
  server_error: [500, 'server_error', null, 'The server had an error.'],
  prompt_too_long: [400, 'invalid_request_error', 'context_length_exceeded', 'The maximum context length is 8192.'],
  bad_request: [400, 'invalid_request_error', 'invalid_value', 'The content could not be processed.'],
  bad_key: [401, 'invalid_request_error', 'invalid_api_key', 'The API key is not valid.'],
  no_credit: [429, 'insufficient_quota', 'insufficient_quota', 'The quota is spent.'],
};

export const openaiFailure: Dialect['failure'] = (failure, note) => {
  const [status, type, code, message] = failures[failure];
  return { status, body: { error: { message: message + note, type, param: null, code } } };
};

const finishReasons = { complete: 'stop', truncated: 'length', refused: 'content_filter', paused: 'stop' };

const chunk = (fields: object): string =>
  sse({ id: 'chatcmpl-conformance', object: 'chat.completion.chunk', created: 1, model: 'conformance', ...fields });

const choice = (delta: object, reason: string | null = null): string =>
  chunk({ choices: [{ index: 0, delta, finish_reason: reason }] });

/** Chat Completions, with reasoning as compatible servers stream it. */
export const openaiChat: Dialect = {
  name: 'openai-chat',
  path: '/chat/completions',
  contentType: 'text/event-stream',
  pauses: false,
  signs: false,
  faultEvent: sse(openaiFailure('server_error', '').body),
  failure: openaiFailure,

  *stream(generation) {
    const { reasoning, toolCalls, finish, usage } = generation;
    yield choice({ role: 'assistant', content: '' });
    if (reasoning) yield choice({ reasoning_content: reasoning.text });
    yield* textPieces(generation, (content) => choice({ content }));
    for (const [index, { id, name, inputJson }] of toolCalls.entries()) {
      yield choice({ tool_calls: [{ index, id, type: 'function', function: { name, arguments: '' } }] });
      for (const piece of halves(inputJson)) yield choice({ tool_calls: [{ index, function: { arguments: piece } }] });
    }
    yield choice({}, finish === 'complete' && toolCalls.length > 0 ? 'tool_calls' : finishReasons[finish]);
    const promptTokens = usage.input + usage.cacheRead;
    yield chunk({
      choices: [],
      usage: {
        prompt_tokens: promptTokens,
        completion_tokens: usage.output,
        total_tokens: promptTokens + usage.output,
        prompt_tokens_details: { cached_tokens: usage.cacheRead },
      },
    });
    yield 'data: [DONE]\n\n';
  },
};
