import { type Dialect, type Failure, textPieces } from './dialect.js';

const statuses: Record<Failure, number> = {
  rate_limited: 429,
  overloaded: 503,
  server_error: 500,
  prompt_too_long: 413,
  bad_request: 400,
  bad_key: 401,
  no_credit: 402,
};

const line = (fields: object): string => `${JSON.stringify(fields)}\n`;

/** The runner's own dialect, for adapters whose provider speaks none of the others. See docs/conformance.md. */
export const probe: Dialect = {
  name: 'probe',
  path: '/probe',
  contentType: 'application/x-ndjson',
  pauses: true,
  signs: true,
  faultEvent: line({ error: 'server_error', message: 'It failed.' }),
  failure: (failure, note) => ({ status: statuses[failure], body: { error: failure, message: `It failed.${note}` } }),

  *stream(generation) {
    const { reasoning, toolCalls, finish, usage } = generation;
    if (reasoning) yield line({ reasoning: reasoning.text, signature: reasoning.signature });
    yield* textPieces(generation, (text) => line({ text }));
    for (const toolCall of toolCalls) yield line({ toolCall });
    yield line({ finish, usage });
  },
};
