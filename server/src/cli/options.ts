import { type Command, InvalidArgumentError } from 'commander';
import { isObject, tryParse } from '../json.js';

export function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

export function jsonObject(text: string): object {
  const value = tryParse(text);
  if (isObject(value)) return value;
  throw new InvalidArgumentError('It must be a JSON object.');
}

export const repeatable = (value: string, earlier: readonly string[] = []): string[] => [...earlier, value];

/** A command that calls a server. There is no flag for the token, since other users can read a command line. */
export const clientCommand = (parent: Command, usage: string, description: string): Command =>
  parent
    .command(usage)
    .description(description)
    .option('--url <url>', 'the server (default: FENCELINE_URL, then the local server)')
    .option('--json', 'print JSON, one value a line');
