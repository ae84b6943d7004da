import { type Dialect, type Failure, halves, sse, textPieces } from './dialect.js';

const failures: Record<Failure, readonly [status: number, type: string, message: string]> = {
  rate_limited: [429, 'rate_limit_error', 'Too many requests this minute.'],
  overloaded: [529, 'overloaded_error', 'Overloaded.'],
  server_error: [500, 'api_error', 'Internal server error.'],
  prompt_too_long: [400, 'invalid_request_error', 'prompt is too long: 250000 tokens > 200000 maximum.'],
  bad_request: [400, 'invalid_request_error', 'messages.0.content: could not be processed.'],
  bad_key: [401, 'authentication_error', 'The API key is not valid.'],
  no_credit: [402, 'billing_error', 'The credit balance is too low.'],
};

const stopReasons = { complete: 'end_turn', truncated: 'max_tokens', refused: 'refusal', paused: 'pause_turn' };

/** The Messages API. */
export const anthropic: Dialect = {
  name: 'anthropic',
  path: '/messages',
  contentType: 'text/event-stream',
  pauses: true,
  signs: true,
  faultEvent: sse({ type: 'error', error: { type: 'api_error', message: 'Internal server error.' } }),

  failure(failure, note) {
    const [status, type, message] = failures[failure];
    return { status, body: { type: 'error', error: { type, message: message + note } } };
  },

  *stream(generation) {
    const { reasoning, text, toolCalls, finish, usage } = generation;
    let index = -1;
    const start = (block: object): string => sse({ type: 'content_block_start', index: ++index, content_block: block });
    const delta = (change: object): string => sse({ type: 'content_block_delta', index, delta: change });
    const stop = (): string => sse({ type: 'content_block_stop', index });

    yield sse({
      type: 'message_start',
      message: {
        id: 'msg_conformance',
        type: 'message',
        role: 'assistant',
        model: 'conformance',
        content: [],
        stop_reason: null,
        stop_sequence: null,
        usage: { input_tokens: usage.input, cache_read_input_tokens: usage.cacheRead, output_tokens: 1 },
      },
    });
    yield sse({ type: 'ping' });
    if (reasoning) {
      yield start({ type: 'thinking', thinking: '', signature: '' });
      yield delta({ type: 'thinking_delta', thinking: reasoning.text });
      yield delta({ type: 'signature_delta', signature: reasoning.signature });
      yield stop();
    }
    if (text.length > 0) {
      yield start({ type: 'text', text: '' });
      yield* textPieces(generation, (piece) => delta({ type: 'text_delta', text: piece }));
      yield stop();
    }
    for (const { id, name, inputJson } of toolCalls) {
      yield start({ type: 'tool_use', id, name, input: {} });
      for (const piece of halves(inputJson)) yield delta({ type: 'input_json_delta', partial_json: piece });
      yield stop();
    }
    const reason = finish === 'complete' && toolCalls.length > 0 ? 'tool_use' : stopReasons[finish];
    yield sse({
      type: 'message_delta',
      delta: { stop_reason: reason, stop_sequence: null },
      usage: { output_tokens: usage.output },
    });
    yield sse({ type: 'message_stop' });
  },
};
