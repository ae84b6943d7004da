// Requests are assembled as JSON text, so that tool input and schemas are never parsed and
// printed again, which would round big integers and reorder numeric keys.

import { isObject, type JsonObject, tryParse } from '../../json.js';
import { printExact } from './exact-json.js';

/** A JSON string. Providers refuse lone surrogates, so those are replaced, as protobuf does. */
export const str = (text: string): string => JSON.stringify(text.toWellFormed());

/** Checks text that is about to be spliced into a request, where a stray brace could add fields. */
export const objectOr = (json: string, fallback: string): string =>
  isObject(tryParse(json)) ? json.replace(ESCAPE, (whole, lone) => (lone ? '\\ufffd' : whole)) : fallback;

/** Any escape in JSON text. The group is a surrogate without its other half. */
const ESCAPE = /\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)/gi;

/** The members of an object without its braces, each followed by a comma. Null and undefined are left out. */
export const members = (object: JsonObject): string =>
  Object.entries(object)
    .map(([key, value]) => (value === null || value === undefined ? '' : `${str(key)}:${printExact(value)},`))
    .join('');

/** `"key":[…],`, or nothing for an empty list. */
export const listMember = (key: string, items: readonly string[]): string =>
  items.length > 0 ? `"${key}":[${items.join(',')}],` : '';

/** The fields of a block that a part has no room for. Most blocks have none, and so cost no artifact. */
export function extraJson(extra: JsonObject): string | undefined {
  const isSet = (value: unknown): boolean => (Array.isArray(value) ? value.length > 0 : value != null);
  return Object.values(extra).some(isSet) ? printExact(extra) : undefined;
}
