import { fullName } from '../runner/case.js';
import type { Result, Status } from '../runner/run.js';

/** A result as plain text that is safe to show: no secret, no control character, nothing huge. */
export interface CaseReport {
  readonly name: string;
  readonly rule: string;
  readonly status: Status;
  readonly durationMs: number;
  readonly message?: string;
  readonly expected?: string;
  readonly actual?: string;
  readonly trace?: readonly string[];
}

export interface Report {
  readonly target: string;
  readonly ok: boolean;
  readonly durationMs: number;
  readonly counts: Readonly<Record<Status, number>>;
  readonly cases: readonly CaseReport[];
}

const VALUE_CHARS = 2000;
const TRACE_LINE_CHARS = 400;
const TRACE_LINES = 120;
const SECRET_FIELDS = new Set(['token', 'secret', 'apiKey']);
const REDACTED = '[redacted]';

export const isBad = (status: Status): boolean => status === 'failed' || status === 'error';

/** The target wrote much of this text, and it ends up in terminals and XML. */
export function printable(text: string, secrets: readonly string[], limit: number = VALUE_CHARS): string {
  const redacted = secrets.reduce((rest, secret) => rest.replaceAll(secret, REDACTED), text);
  const short = redacted.length > limit ? `${redacted.slice(0, limit)}… (${redacted.length} characters)` : redacted;
  return short.replace(/[\p{Cc}\p{Cs}\p{Bidi_Control}\uFFFE\uFFFF]/gu, (char) => {
    return `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;
  });
}

function stringify(value: unknown): string {
  if (value === undefined) return 'nothing';
  if (typeof value === 'string') return value === '' ? '""' : value;
  return JSON.stringify(value, (key, field: unknown) => {
    if (key === '$typeName') return undefined;
    if (typeof field === 'bigint') return Number(field);
    if (field instanceof Uint8Array) return `${field.length} bytes`;
    return SECRET_FIELDS.has(key) && typeof field === 'string' ? REDACTED : field;
  });
}

export function describeResult(result: Result, tokens: readonly string[]): CaseReport {
  const { rule, status, durationMs, message, mismatch } = result;
  const trace = result.trace.entries;
  const secrets = [...tokens, ...result.trace.secrets];
  const show = (value: unknown): string => printable(stringify(value), secrets);
  const lines = (): string[] => [
    ...(trace.length > TRACE_LINES ? [`(${trace.length - TRACE_LINES} earlier lines left out)`] : []),
    ...trace.slice(-TRACE_LINES).map(({ atMs, direction, call, body }) => {
      const line = `${String(atMs).padStart(5)} ms ${direction} ${call} ${stringify(body())}`;
      return printable(line, secrets, TRACE_LINE_CHARS);
    }),
  ];
  return {
    name: fullName(result),
    rule: `docs/protocol.md#${rule}`,
    status,
    durationMs,
    ...(message !== undefined && { message: show(message) }),
    ...(mismatch && { expected: show(mismatch.expected), actual: show(mismatch.actual) }),
    ...(status !== 'passed' && status !== 'skipped' && { trace: lines() }),
  };
}

/** A run that proved nothing is not a success, and with `strict` neither is one that skipped anything. */
export function summarise(target: string, cases: readonly CaseReport[], durationMs: number, strict: boolean): Report {
  const counts = { passed: 0, failed: 0, skipped: 0, known_failing: 0, error: 0 };
  for (const { status } of cases) counts[status]++;
  const ok = counts.failed + counts.error === 0 && counts.skipped < (strict ? 1 : cases.length);
  return { target, ok, durationMs, counts, cases };
}

/** The lines that explain a case which did not pass. */
export function explain({ rule, message, expected, actual, trace }: CaseReport): string[] {
  return [
    `rule:     ${rule}`,
    ...(expected === undefined
      ? [`${message}`]
      : [`checking: ${message}`, `expected: ${expected}`, `actual:   ${actual}`]),
    ...(trace?.length ? ['trace (> sent by the runner, < received):', ...trace] : []),
  ];
}
