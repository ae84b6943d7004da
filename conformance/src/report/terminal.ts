import { styleText } from 'node:util';
import { type CaseReport, explain, isBad, type Report } from './report.js';

const CLEAR_LINE = '\r\x1b[K';
const NOT_RUN = 'Not run: ';

/** Shows failures as they happen, and on a terminal a line of progress under them. */
export class Terminal {
  #done = 0;
  #bad = 0;

  constructor(
    private readonly stream: NodeJS.WriteStream,
    private readonly total: number,
    private readonly verbose: boolean,
  ) {}

  result(report: CaseReport): void {
    this.#done++;
    if (isBad(report.status)) this.#bad++;
    if (isBad(report.status) && !report.message?.startsWith(NOT_RUN)) {
      this.#print(`${this.#paint('red', report.status.toUpperCase())} ${report.name}`);
      this.#print(...explain(report).map((line) => `  ${line}`), '');
    } else if (this.verbose) {
      this.#print(`${report.status} ${report.name} (${report.durationMs} ms)`);
    }
    if (this.stream.isTTY) {
      const progress = `${this.#done}/${this.total}${this.#bad ? `, ${this.#bad} failed` : ''} ${report.name}`;
      this.stream.write(CLEAR_LINE + progress.slice(0, (this.stream.columns || 80) - 1));
    }
  }

  summary({ cases, counts, durationMs, ok }: Report): void {
    for (const [status, label] of [
      ['skipped', 'SKIPPED'],
      ['known_failing', 'KNOWN TO FAIL'],
    ] as const) {
      const listed = cases.filter((report) => report.status === status);
      for (const reason of new Set(listed.map(({ message }) => message))) {
        const names = listed.filter(({ message }) => message === reason).map(({ name }) => `  ${name}`);
        this.#print(`${this.#paint('yellow', label)} ${reason}`, ...names, '');
      }
    }
    const tally = [
      `${counts.passed} passed`,
      `${counts.failed} failed`,
      `${counts.skipped} skipped`,
      ...(counts.known_failing ? [`${counts.known_failing} known to fail`] : []),
      ...(counts.error ? [`${counts.error} could not run`] : []),
    ];
    const verdict = ok ? this.#paint('green', 'PASS') : this.#paint('red', 'FAIL');
    this.#print(`${verdict} ${tally.join(', ')} in ${(durationMs / 1000).toFixed(1)} s`);
  }

  #print(...lines: string[]): void {
    this.stream.write(`${this.stream.isTTY ? CLEAR_LINE : ''}${lines.join('\n')}\n`);
  }

  #paint(colour: 'red' | 'yellow' | 'green', text: string): string {
    return styleText(colour, text, { stream: this.stream });
  }
}
