import { type ErrorCode, messageOf, Refusal } from '../errors.js';
import { checkLimit, type Limits } from '../limits.js';
import { jsonDepth } from '../loop/json.js';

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
