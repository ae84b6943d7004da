import { createInterface } from 'node:readline';
import type { Decision, PermissionRequest } from '#client';
import { json, line } from '../printable.js';
import { note } from './terminal.js';

/** Nobody types a second line this quickly. */
const PASTE_GAP_MS = 20;

/** Asks on the terminal; lines that are pasted make one answer. Resolves to nothing after Ctrl-D, Ctrl-C or `signal`. */
export function ask(prompt: string, signal?: AbortSignal, history: string[] = []): Promise<string | undefined> {
  const lines = createInterface({ input: process.stdin, output: process.stderr, history, prompt, signal });
  return new Promise((resolve) => {
    const entered: string[] = [];
    let timer: NodeJS.Timeout | undefined;
    lines.on('line', (text) => {
      entered.push(text);
      timer = timer?.refresh() ?? setTimeout(() => lines.close(), PASTE_GAP_MS);
    });
    // Readline takes Ctrl-C for itself.
    lines.once('SIGINT', () => {
      lines.close();
      process.emit('SIGINT', 'SIGINT');
    });
    lines.once('close', () => {
      clearTimeout(timer);
      if (entered.length === 0 || lines.line) note('');
      resolve(entered.length > 0 ? [...entered, lines.line].join('\n').trimEnd() : undefined);
    });
    lines.prompt();
  });
}

/** Shows the whole input, since that is what gets approved. */
export function showRequest({ tool, input, dangerous, risk }: PermissionRequest): void {
  note(`${line(tool)} needs approval (${dangerous ? 'dangerous, ' : ''}${risk} risk): ${json(input)}`, 'yellow');
}

/** Only a yes approves. Any other text is the reason for the denial. */
export async function askForDecision(signal: AbortSignal): Promise<Decision | undefined> {
  const answer = (await ask('Allow it? [y/N, or a reason to deny] ', signal))?.trim();
  if (answer === undefined) return undefined;
  if (/^y(es)?$/i.test(answer)) return { approved: true };
  return { approved: false, reason: /^(no?)?$/i.test(answer) ? undefined : answer };
}
