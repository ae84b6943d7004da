/** Everything that a model or a user wrote passes through here before it is printed. */
import { styleText } from 'node:util';

const escaped = (character: string): string =>
  character.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** Prose keeps its line breaks and tabs. Other control characters are spelt out, so no escape sequence survives. */
export const prose = (text: string): string =>
  text.replaceAll('\r', '').replace(/(?![\n\t])[\p{Cc}\u202d\u202e]/gu, escaped);

/** One line, in which nothing is invisible or changes the order of the rest. */
export const line = (text: string): string => text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, escaped);

/** Parses back to the same value, and is safe to print. */
export const json = (value: unknown): string => line(JSON.stringify(value) ?? 'null');

export function shorten(text: string, most: number): string {
  const characters = [...text.slice(0, 2 * most + 1)];
  return characters.length > most ? `${characters.slice(0, most - 1).join('')}…` : text;
}

type Style = 'dim' | 'bold' | 'red' | 'yellow';

export const styled = (stream: NodeJS.WriteStream, style: Style, text: string): string =>
  stream.isTTY && stream.hasColors() ? styleText(style, text, { validateStream: false }) : text;

export const print = (text: string): void => void process.stdout.write(`${text}\n`);

/** Progress and advice go to stderr, so that stdout holds only results. */
export const note = (text: string, style: Style = 'dim'): void =>
  void process.stderr.write(`${styled(process.stderr, style, prose(text))}\n`);

export function printTable(header: readonly string[], rows: readonly (readonly string[])[]): void {
  const cells = [header, ...rows].map((row) => row.map(line));
  const widths = header.map((_, i) => cells.reduce((most, row) => Math.max(most, row[i]?.length ?? 0), 0));
  for (const [n, row] of cells.entries()) {
    const text = row.map((cell, i) => cell.padEnd(widths[i] ?? 0)).join('  ');
    print(n === 0 ? styled(process.stdout, 'bold', text.trimEnd()) : text.trimEnd());
  }
}
