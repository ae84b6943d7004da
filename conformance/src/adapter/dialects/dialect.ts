/** A reply, in no provider's words. */
export interface Generation {
  readonly reasoning?: { readonly text: string; readonly signature: string };
  /** One delta each. */
  readonly text: readonly string[];
  readonly toolCalls: readonly { readonly id: string; readonly name: string; readonly inputJson: string }[];
  readonly finish: 'complete' | 'truncated' | 'refused' | 'paused';
  /** `input` excludes the cached tokens. */
  readonly usage: { readonly input: number; readonly output: number; readonly cacheRead: number };
}

export type Failure =
  'rate_limited' | 'overloaded' | 'server_error' | 'prompt_too_long' | 'bad_request' | 'bad_key' | 'no_credit';

/** Follows the first text delta. The upstream can hold or cut a reply there. */
export const MIDWAY = Symbol('midway');

export type Piece = string | typeof MIDWAY;

/** How one kind of provider writes replies and errors. */
export interface Dialect {
  readonly name: string;
  /** How the path of its requests ends. */
  readonly path: string;
  readonly contentType: string;
  /** It has the PAUSED finish reason. */
  readonly pauses: boolean;
  /** Its reasoning comes with a signature that the next request must carry. */
  readonly signs: boolean;
  stream(generation: Generation): Iterable<Piece>;
  /** `note` is added to the error's message. */
  failure(failure: Failure, note: string): { readonly status: number; readonly body: object };
  /** A server fault, as the first event after a 200. */
  readonly faultEvent: string;
}

export const sse = (data: object): string =>
  `${'type' in data ? `event: ${data.type}\n` : ''}data: ${JSON.stringify(data)}\n\n`;

export function* textPieces({ text }: Generation, encode: (delta: string) => string): Iterable<Piece> {
  for (const [index, delta] of text.entries()) {
    yield encode(delta);
    if (index === 0) yield MIDWAY;
  }
}

/** Providers split tool input anywhere. */
export const halves = (text: string): string[] => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)];
