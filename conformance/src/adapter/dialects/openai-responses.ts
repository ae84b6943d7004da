import { type Dialect, halves, sse, textPieces } from './dialect.js';
import { openaiFailure } from './openai-chat.js';

const incompleteReasons: Partial<Record<string, string>> = {
  truncated: 'max_output_tokens',
  refused: 'content_filter',
};

const response = { id: 'resp_conformance', object: 'response', created_at: 1, model: 'conformance', error: null };

/** The Responses API, in the foreground. */
export const openaiResponses: Dialect = {
  name: 'openai-responses',
  path: '/responses',
  contentType: 'text/event-stream',
  pauses: false,
  signs: true,
  faultEvent: sse({
    type: 'response.failed',
    sequence_number: 0,
    response: { ...response, status: 'failed', output: [], error: { code: 'server_error', message: 'It failed.' } },
  }),
  failure: openaiFailure,

  *stream(generation) {
    const { reasoning, text, toolCalls, finish, usage } = generation;
    const output: object[] = [];
    let sequence = 0;
    const event = (type: string, fields: object): string =>
      sse({ type: `response.${type}`, sequence_number: sequence++, ...fields });
    const about = (type: string, fields: object): string => event(type, { output_index: output.length, ...fields });
    const finished = (item: object): string => event('output_item.done', { output_index: output.push(item) - 1, item });

    yield event('created', { response: { ...response, status: 'in_progress', output: [] } });
    if (reasoning) {
      const item = { type: 'reasoning', id: 'rs_conformance', summary: [] };
      const at = { item_id: item.id, summary_index: 0 };
      const part = { type: 'summary_text', text: reasoning.text };
      yield about('output_item.added', { item });
      yield about('reasoning_summary_part.added', { ...at, part: { ...part, text: '' } });
      yield about('reasoning_summary_text.delta', { ...at, delta: reasoning.text });
      yield about('reasoning_summary_part.done', { ...at, part });
      yield finished({ ...item, summary: [part], encrypted_content: reasoning.signature });
    }
    if (text.length > 0) {
      const item = { type: 'message', id: 'msg_conformance', role: 'assistant', status: 'in_progress', content: [] };
      const at = { item_id: item.id, content_index: 0 };
      const part = { type: 'output_text', text: text.join(''), annotations: [] };
      yield about('output_item.added', { item });
      yield about('content_part.added', { ...at, part: { ...part, text: '' } });
      yield* textPieces(generation, (delta) => about('output_text.delta', { ...at, delta, logprobs: [] }));
      yield about('content_part.done', { ...at, part });
      yield finished({ ...item, status: 'completed', content: [part] });
    }
    for (const { id, name, inputJson } of toolCalls) {
      const item = { type: 'function_call', id: `fc_${id}`, call_id: id, name, arguments: '', status: 'in_progress' };
      yield about('output_item.added', { item });
      for (const delta of halves(inputJson)) yield about('function_call_arguments.delta', { item_id: item.id, delta });
      yield finished({ ...item, arguments: inputJson, status: 'completed' });
    }
    const reason = incompleteReasons[finish];
    const status = reason ? 'incomplete' : 'completed';
    const inputTokens = usage.input + usage.cacheRead;
    yield event(status, {
      response: {
        ...response,
        status,
        output,
        incomplete_details: reason ? { reason } : null,
        usage: {
          input_tokens: inputTokens,
          input_tokens_details: { cached_tokens: usage.cacheRead },
          output_tokens: usage.output,
          output_tokens_details: { reasoning_tokens: 0 },
          total_tokens: inputTokens + usage.output,
        },
      },
    });
  },
};
