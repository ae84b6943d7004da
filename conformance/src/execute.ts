import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { toJunit } from './report/junit.js';
import { type CaseReport, describeResult, summarise } from './report/report.js';
import { Terminal } from './report/terminal.js';
import { fullName, type Job, messageOf, SetupError, type Suite } from './runner/case.js';
import { runJobs } from './runner/run.js';
import { type KnownFailing, parseKnownFailing, selectJobs } from './runner/select.js';

/** The options that both commands take. */
export interface RunFlags {
  readonly case?: readonly string[];
  readonly list?: boolean;
  readonly knownFailing?: string;
  readonly strict?: boolean;
  readonly junit?: string;
  readonly json?: string;
  readonly verbose?: boolean;
  readonly concurrency: number;
  readonly timeout: number;
}

export interface Plan {
  readonly target: URL;
  /** Every job that the suite will have, known without touching the target. */
  readonly catalogue: readonly Omit<Job, 'run'>[];
  readonly secrets: readonly string[];
  open(): Promise<Suite>;
}

export const exitCodes = { conforms: 0, failed: 1, setup: 2 } as const;

/** Runs the selected cases, writes the reports, and returns the exit code. */
export async function execute({ target, catalogue, secrets, open }: Plan, flags: RunFlags): Promise<number> {
  const globs = flags.case ?? [];
  const selected = selectJobs(catalogue, globs);
  if (flags.list) {
    process.stdout.write(selected.map((job) => `${fullName(job)}\t${job.rule}\n`).join(''));
    return exitCodes.conforms;
  }
  const knownFailing = flags.knownFailing ? await readKnownFailing(flags.knownFailing, catalogue) : undefined;

  const startedAt = performance.now();
  const suite = await open();
  // The first signal lets the cases in progress delete what they made. A second one ends the process.
  const interrupted = new AbortController();
  const interrupt = (): void => {
    console.error('Stopping after the cases in progress.');
    interrupted.abort();
  };
  process.once('SIGINT', interrupt).once('SIGTERM', interrupt);
  const terminal = new Terminal(process.stdout, selected.length, flags.verbose ?? false);
  const results = await runJobs(suite, selectJobs(suite.jobs, globs), {
    concurrency: flags.concurrency,
    timeoutMs: flags.timeout * 1000,
    knownFailing,
    signal: interrupted.signal,
    onResult: (result) => terminal.result(describeResult(result, secrets)),
  }).finally(() => suite.close());

  const cases: CaseReport[] = results.map((result) => describeResult(result, secrets));
  const report = summarise(target.href, cases, Math.round(performance.now() - startedAt), flags.strict ?? false);
  terminal.summary(report);
  if (flags.json) await save(flags.json, `${JSON.stringify(report, null, 2)}\n`);
  if (flags.junit) await save(flags.junit, toJunit(report));
  return report.ok ? exitCodes.conforms : exitCodes.failed;
}

async function readKnownFailing(file: string, catalogue: Plan['catalogue']): Promise<KnownFailing> {
  const bytes = await readFile(file).catch((error: unknown) => {
    throw new SetupError(`Cannot read --known-failing: ${messageOf(error)}`);
  });
  // PowerShell's `>` writes UTF-16.
  const encoding = bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf-16le' : 'utf-8';
  return parseKnownFailing(new TextDecoder(encoding).decode(bytes), file, catalogue);
}

async function save(file: string, text: string): Promise<void> {
  await mkdir(dirname(file), { recursive: true });
  await writeFile(file, text);
}
