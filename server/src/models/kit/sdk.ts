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

/** Client options for either SDK. */
export const sdkOptions = {
  maxRetries: 0,
  // At `debug`, which an environment variable can select, the SDKs print whole requests.
  logLevel: 'off',
  // One client serves every send, so each request brings its own fenced `fetch`.
  fetch: (url: string | URL | Request, init?: RequestInit & { fetch?: Fetch }): Promise<Response> =>
    init?.fetch?.(url, init) ?? Promise.reject(new Error('The SDK made a request outside a send')),
} as const;

interface SdkRequest {
  readonly body?: BodyInit;
  readonly fetchOptions?: object;
}

/** The part of Anthropic's and OpenAI's clients that is the same. */
interface SdkClient {
  post(path: string, options: object): { asResponse(): Promise<Response> };
  buildRequest(options: object, retry?: object): Promise<{ req: RequestInit; url: string; timeout: number }>;
  fetchWithTimeout(url: string, init: RequestInit | undefined, ...rest: never[]): Promise<Response>;
}

/** Posts a body to one path, through that send's fenced `fetch`. An SDK is large, so `load` waits for the first send. */
export function endpoint(
  path: string,
  load: () => Promise<SdkClient>,
): (body: Uint8Array, fetch: Fetch) => Promise<Response> {
  let client: Promise<SdkClient> | undefined;
  return async (body, fetch) => {
    client ??= load().then(streamline);
    return (await client).post(path, { body, fetchOptions: { fetch } }).asResponse();
  };
}

/** Replaces two of a client's public methods, which would cost a third of a step's CPU time. */
function streamline(client: SdkClient): SdkClient {
  const build = client.buildRequest.bind(client);
  let first: ReturnType<typeof build> | undefined;
  // With a fixed key and no retries, the URL and headers never change.
  client.buildRequest = async ({ body, fetchOptions, ...options }: SdkRequest, retry) => {
    first ??= build({ ...options, body: new Uint8Array(), headers: { 'content-type': 'application/json' } }, retry);
    const built = await first;
    return { ...built, req: { ...built.req, body, ...fetchOptions } };
  };
  // The SDK's timer and signals are not needed: the host keeps the deadlines, and the transport aborts.
  client.fetchWithTimeout = (url, init) => sdkOptions.fetch(url, { ...init, method: 'POST' });
  return client;
}
