import { type Rejection, RejectionReason } from '#proto';
import { isObject, type JsonObject, tryParse } from '../../json.js';
import { rejection } from './chunks.js';

/** Thrown while a request is built, it becomes the reply's `rejected` chunk. */
export class Rejected extends Error {
  override readonly name = 'Rejected';

  constructor(
    readonly reason: RejectionReason,
    message: string,
  ) {
    super(message);
  }
}

export type ResponseHeaders = Readonly<Record<string, string | string[] | undefined>>;

const { RATE_LIMITED, OVERLOADED, SERVER_ERROR, PROMPT_TOO_LONG, PROVIDER_ERROR } = RejectionReason;

const OUT_OF_CREDIT =
  /billing|insufficient_quota|(spend|usage)_limit_(reached|exceeded)|credit.balance|API usage limits/i;
const TOO_LONG =
  /context_length_exceeded|exceed_context_size|request_too_large|prompt is too long|exceed context limit|maximum context length|exceeds the (context window|available context|maximum number of tokens)/i;
/** A complaint about a setting, which taking messages out of the history would not cure. */
const ABOUT_A_SETTING =
  /^`?(model|max_\w*tokens|temperature|top_[pk]|thinking|reasoning|tools|tool_choice|output_config|response_format|text\.format)(_effort)?\b/;

/** The status that an error inside a stream would have had. The first match wins. */
const STATUS_OF_CODE: readonly (readonly [RegExp, number])[] = [
  [/rate_limit|slow_down/, 429],
  [/overloaded/, 529],
  [/authentication|permission|not_found|invalid_api_key/, 403],
  [/invalid_|BadRequest|_policy/, 400],
];

/**
 * Classifies a provider's error. It reads the bodies of Anthropic, OpenAI and the servers that
 * imitate them, as text or parsed. An error that arrives inside a stream has no `status`.
 */
export function classify(body: unknown, status?: number, headers: ResponseHeaders = {}): Rejection {
  const error = errorIn(body);
  const detail = isObject(error.details) ? error.details.error_code : undefined;
  const codes = [error.type, error.code, detail].filter((code) => typeof code === 'string').join(' ');
  const text = typeof error.message === 'string' ? error.message : '';
  const effective = status ?? impliedStatus(error.code, codes);
  const outOfCredit = OUT_OF_CREDIT.test(codes) || (effective === 400 && OUT_OF_CREDIT.test(text));
  const reason = outOfCredit ? PROVIDER_ERROR : reasonFor(effective, `${codes} ${text}`, headers['x-should-retry']);
  const aboutSetting = ABOUT_A_SETTING.test(typeof error.param === 'string' ? error.param : text);
  const label = [status, codes].filter(Boolean).join(' ') || 'with an error';
  const said = effective >= 300 && effective < 400 ? 'redirects are not followed; check the base URL' : text;
  return rejection(reason, `The provider answered ${label}${said && `: ${said}`}`, {
    retryAfterMs: retryAfterMs(headers),
    contentRefused: reason === PROVIDER_ERROR && [400, 422].includes(effective) && !outOfCredit && !aboutSetting,
  });
}

function errorIn(body: unknown): JsonObject {
  if (typeof body === 'string') {
    const parsed = tryParse(body);
    return typeof parsed === 'object' ? errorIn(parsed) : { message: body };
  }
  if (Array.isArray(body)) return errorIn(body[0]);
  if (!isObject(body)) return {};
  if (isObject(body.response)) return errorIn(body.response);
  if (typeof body.error === 'string') return { message: body.error };
  return isObject(body.error) ? body.error : body;
}

function impliedStatus(code: unknown, codes: string): number {
  if (typeof code === 'number' && code >= 400 && code < 600) return code;
  return STATUS_OF_CODE.find(([pattern]) => pattern.test(codes))?.[1] ?? 500;
}

function reasonFor(status: number, words: string, shouldRetry: unknown): RejectionReason {
  if (status === 413 || (status !== 429 && TOO_LONG.test(words))) return PROMPT_TOO_LONG;
  if (shouldRetry === 'false') return PROVIDER_ERROR;
  if (status === 429) return RATE_LIMITED;
  if (status === 503 || status === 529) return OVERLOADED;
  return status >= 500 || status === 408 || shouldRetry === 'true' ? SERVER_ERROR : PROVIDER_ERROR;
}

/** Reads `retry-after-ms`, then `retry-after` as seconds or a date. 0 means no hint. */
export function retryAfterMs(headers: ResponseHeaders): number {
  const after = String(headers['retry-after']);
  const hints = [Number(headers['retry-after-ms']), Number(after) * 1000];
  const ms = hints.find((hint) => !Number.isNaN(hint)) ?? Date.parse(after) - Date.now();
  return ms > 0 ? Math.min(Math.ceil(ms), 2 ** 31 - 1) : 0;
}
