import type { Dispatcher } from 'undici';
import { ConfigError } from '#client';
import type { JsonObject } from '../../json.js';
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
  const advice = `set ${variable}, or pass apiKey, which a baseUrl of your own needs`;
  if (!trimmed) throw new ConfigError('provider_key_missing', `No API key: ${advice}`);
  if (/^[ -~]+$/.test(trimmed)) return trimmed;
  throw new ConfigError('provider_key_missing', 'The API key holds a line break or a character outside ASCII');
}

function checkBaseUrl(baseUrl: string, variable: string): string {
  const url = URL.canParse(baseUrl) ? new URL(baseUrl) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password && !url.search) return url.href;
  // The value is not quoted, since it may hold a password.
  const rule = 'must be an http or https URL without a user name, password or query';
  throw new ConfigError('invalid_base_url', `The base URL (${variable} or baseUrl) ${rule}`);
}

export const sameOrigin = (a: string, b: string): boolean => URL.canParse(a) && new URL(a).origin === new URL(b).origin;

export interface Destination {
  readonly baseURL: string;
  /** `apiKey`, or the environment's key if this is the environment's address. */
  readonly apiKey: string | undefined;
  /**
   * `headers`, less those that the SDK would add from an environment that describes another address.
   * Call it as the client is built, so that both see the same environment.
   */
  headers(key: string | undefined): Record<string, string | null>;
}

/** What the environment holds for a provider goes only to the address that the environment gives it. */
export function destinationOf(options: ProviderOptions, prefix: string, officialUrl: string): Destination {
  const variable = (name: string): string | undefined => process.env[`${prefix}_${name}`];
  const defaultUrl = (): string => variable('BASE_URL')?.trim() || officialUrl;
  const baseURL = checkBaseUrl(options.baseUrl || defaultUrl(), `${prefix}_BASE_URL`);
  const elsewhere = (): boolean => !sameOrigin(defaultUrl(), baseURL);
  const withheld = (): string[] => (elsewhere() && variable('CUSTOM_HEADERS')?.match(/^[^:\n]+(?=:)/gm)) || [];
  return {
    baseURL,
    apiKey: options.apiKey ?? (elsewhere() ? undefined : variable('API_KEY')),
    headers: (key) => ({
      ...Object.fromEntries(withheld().map((name) => [name.trim(), null])),
      ...((elsewhere() || !key) && { authorization: key ? `Bearer ${key}` : null }),
      ...options.headers,
    }),
  };
}

/** The part of Anthropic's and OpenAI's clients that is the same. */
interface SdkClient {
  buildRequest(options: object): Promise<{ req: RequestInit; url: string }>;
}

/**
 * Posts a body to one path, through that send's fenced `fetch`. The vendor's client only writes the
 * URL and headers, so it cannot retry or redirect. It is large, and `load` waits for the first send.
 */
export function endpoint(
  path: string,
  load: () => Promise<SdkClient>,
): (body: Uint8Array, fetch: Fetch) => Promise<Response> {
  const blank = { method: 'post', path, body: new Uint8Array(), headers: { 'content-type': 'application/json' } };
  let built: ReturnType<SdkClient['buildRequest']> | undefined;
  return async (body, fetch) => {
    built ??= load().then((client) => client.buildRequest(blank));
    const { url, req } = await built;
    return fetch(url, { method: 'POST', headers: req.headers, body: body as BodyInit });
  };
}
