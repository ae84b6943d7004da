// JSON.parse rounds a number that a double cannot hold, and a rounded id names something else.
// Such a number is parsed into a marked string instead, and unmarked once it has been printed.

import { randomUUID } from 'node:crypto';

/** Random, so that no text can pass for a marked number. */
const MARK = randomUUID();
/** With its quotes, which are escaped where JSON was printed into a string. */
const MARKED = new RegExp(`(\\\\?"|)${MARK}<([\\d.eE+-]+)>\\1`, 'g');
const MAY_ROUND = /[\d.]{16}|\d[eE][+-]?\d{3}/;
const TOKEN = /\\.|"|-?\d[\d.eE+-]*/g;

export function parseExact<T>(json: string): T {
  const value = JSON.parse(json);
  if (!MAY_ROUND.test(json)) return value;
  let inString = false;
  const mark = (token: string): string => {
    if (token === '"') inString = !inString;
    return inString || !MAY_ROUND.test(token) || String(Number(token)) === token ? token : `"${MARK}<${token}>"`;
  };
  return JSON.parse(json.replace(TOKEN, mark));
}

/** For JSON that someone else printed from what `parseExact` gave. */
export const unmark = (json: string): string => (json.includes(MARK) ? json.replace(MARKED, '$2') : json);

export const printExact = (value: unknown): string => unmark(JSON.stringify(value));
