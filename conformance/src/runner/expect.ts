import { isDeepStrictEqual } from 'node:util';
import { Code, ConnectError } from '@connectrpc/connect';
import { codeToString } from '@connectrpc/connect/protocol-connect';
import { Mismatch } from './case.js';

export function equal<T>(what: string, actual: T, expected: NoInfer<T>): void {
  if (!isDeepStrictEqual(actual, expected)) throw new Mismatch(what, expected, actual);
}

/** Compares only the fields that `expected` has. */
export function like<T extends object>(what: string, actual: T | undefined, expected: Partial<NoInfer<T>>): void {
  const fields = Object.keys(expected) as (keyof T)[];
  equal<unknown>(what, actual && Object.fromEntries(fields.map((field) => [field, actual[field]])), expected);
}

export function ok(what: string, holds: unknown, expected: string, actual: unknown): asserts holds {
  if (!holds) throw new Mismatch(what, expected, actual);
}

export function present<T>(what: string, value: T | undefined): T {
  ok(what, value !== undefined && value !== '', 'a value', value);
  return value;
}

export function oneOf<T>(what: string, actual: T, allowed: readonly NoInfer<T>[]): void {
  ok(what, allowed.includes(actual), `one of ${allowed.join(', ')}`, actual);
}

export function contains(what: string, actual: string | undefined, part: string): void {
  ok(what, actual?.includes(part), `text containing ${part}`, actual);
}

export function lacks(what: string, actual: string, part: string): void {
  ok(what, !actual.includes(part), `text without ${part}`, actual);
}

export function parseJson(what: string, text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new Mismatch(what, 'JSON text', text);
  }
}

/** Awaits a call that must fail with `status`, and returns its error. */
export async function failsWith(
  call: Promise<unknown>,
  status: Code,
  expected = statusName(status),
): Promise<ConnectError> {
  try {
    await call;
  } catch (error) {
    // An outage says nothing about the rule.
    if (!(error instanceof ConnectError) || error.code === Code.Unavailable) throw error;
    if (error.code === status) return error;
    throw new Mismatch('the status of the call', expected, `${statusName(error.code)}: ${error.rawMessage}`);
  }
  throw new Mismatch('the status of the call', expected, 'OK');
}

export const statusName = (status: Code): string =>
  status in Code ? codeToString(status).toUpperCase() : String(status);
