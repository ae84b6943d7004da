import type { Dispatcher } from 'undici';
import { ConfigError } from '#client';
import type { JsonObject } from './json.js';
import type { Fetch } from './transport.js';

/** What the adapters for Anthropic's and OpenAI's SDKs have in common. */
export interface ProviderOptions {
  /** The provider's name for the model. */
  readonly model: string;
  readonly apiKey?: string;
  readonly baseUrl?: string;
  /** Fields for every request body. A run's own `params` replace them, field by field. */
  readonly params?: JsonObject;
  /** Headers for every request. */
  readonly headers?: Readonly<Record<string, string>>;
  /** How much a request may hold, where the adapter does not know the model. */
  readonly maxInputTokens?: number;
  /** An undici pool or proxy agent, in place of the shared pool. It must not retry or redirect. */
  readonly dispatcher?: Dispatcher;
}

/** Trims a key as pasted, and refuses one that is missing or could not go in a header. */
export function checkKey(key: string | undefined, variable: string): string {
  const trimmed = key?.trim();
  if (!trimmed) throw new ConfigError('provider_key_missing', `No API key: set ${variable}, or pass apiKey`);
  if (/^[ -~]+$/.test(trimmed)) return trimmed;
  throw new ConfigError('provider_key_missing', 'The API key holds a line break or a character outside ASCII');
}

export function checkBaseUrl(baseUrl: string, variable: string): string {
  const url = URL.canParse(baseUrl) ? new URL(baseUrl) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password && !url.search) return url.href;
  // The value is not quoted, since it may hold a password.
  const rule = 'must be an http or https URL without a user name, password or query';
  throw new ConfigError('invalid_base_url', `The base URL (${variable} or baseUrl) ${rule}`);
}

const FENCED = Symbol('fenced fetch');

/** Client options for either SDK. One client serves every send, and each request brings its own fenced `fetch`. */
export const sdkOptions = {
  maxRetries: 0,
  // The host and the pool keep the deadlines. The SDK's would run through the whole stream.
  timeout: 24 * 60 * 60_000,
  // At `debug`, which an environment variable can select, the SDKs print whole requests.
  logLevel: 'off',
  fetch(input: string | URL | Request, init?: RequestInit & { [FENCED]?: Fetch }): Promise<Response> {
    return init?.[FENCED]?.(input, init) ?? Promise.reject(new Error('The SDK made a request outside a send'));
  },
} as const;

const JSON_BODY = { 'content-type': 'application/json' };

/** Request options that post `body` as it is, through `fetch`. */
export const sdkRequest = (
  body: Uint8Array,
  fetch: Fetch,
): { body: Uint8Array; headers: Record<string, string>; fetchOptions: object } => ({
  body,
  headers: JSON_BODY,
  fetchOptions: { [FENCED]: fetch },
});
