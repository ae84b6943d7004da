import { styleText } from 'node:util';
import { line, prose } from '../printable.js';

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
  // The last column is not padded: one of its cells can be a tool's whole input.
  const widths = header.slice(0, -1).map((_, i) => cells.reduce((most, row) => Math.max(most, row[i]?.length ?? 0), 0));
  for (const [n, row] of cells.entries()) {
    const text = row.map((cell, i) => cell.padEnd(widths[i] ?? 0)).join('  ');
    print(n === 0 ? styled(process.stdout, 'bold', text.trimEnd()) : text.trimEnd());
  }
}
