import { type ErrorCode, messageOf, Refusal } from '../../errors.js';
import { checkLimit, type Limits } from '../../limits.js';
import { jsonDepth } from '../../loop/json.js';

const MAX_ID_CHARS = 128;

/** An unknown value must not fall back to a default that allows more. */
export function checkEnum(values: Record<number, string>, value: number, field: string): void {
  if (!(value in values)) throw new Refusal('invalid_request', `${field} has the unknown value ${value}`);
}

export function checkIdLength(id: string, field: string): void {
  if (id.length > MAX_ID_CHARS)
    throw new Refusal('invalid_request', `${field} is longer than ${MAX_ID_CHARS} characters`);
}

export function checkMetadata(limits: Limits, metadata: Readonly<Record<string, string>>): void {
  const text = Object.entries(metadata).flat().join(' ');
  checkLimit(limits, 'metadataBytes', Buffer.byteLength(text), 'The size of the metadata');
  if (text.includes('\0') || !text.isWellFormed()) {
    throw new Refusal('invalid_request', 'metadata cannot hold a NUL character or half a surrogate pair');
  }
}

export const checkDepth = (limits: Limits, json: string, field: string): void =>
  checkLimit(limits, 'jsonDepth', jsonDepth(json), `The nesting of ${field}`);

/** Parses a caller's JSON text, or refuses it with `code`. */
export function checkJson(limits: Limits, json: string, field: string, code: ErrorCode): unknown {
  checkDepth(limits, json, field);
  try {
    return JSON.parse(json);
  } catch (error) {
    throw new Refusal(code, `${field} is not valid JSON: ${messageOf(error)}`);
  }
}
