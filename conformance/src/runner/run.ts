import { Code, ConnectError } from '@connectrpc/connect';
import pMap from 'p-map';
import { ErrorDetailSchema } from '#proto';
import { type Job, Mismatch, messageOf, Skip, type Suite } from './case.js';
import { statusName } from './expect.js';
import type { KnownFailing } from './select.js';
import type { Trace } from './trace.js';
import { Trial } from './trial.js';

/** `error` means that the case could not be carried out, so it proves nothing and is never a known failure. */
export type Status = 'passed' | 'failed' | 'skipped' | 'known_failing' | 'error';

interface Outcome {
  readonly status: Status;
  readonly message?: string;
  readonly mismatch?: Pick<Mismatch, 'expected' | 'actual'>;
}

export interface Result extends Outcome, Pick<Job, 'name' | 'rule' | 'protocol'> {
  readonly durationMs: number;
  readonly trace: Trace;
}

export interface RunOptions {
  readonly concurrency: number;
  readonly timeoutMs: number;
  readonly knownFailing?: KnownFailing;
  /** Starts no more cases. Those in progress finish: a call that was cut could make a session after the cleanup. */
  readonly signal?: AbortSignal;
  readonly onResult?: (result: Result) => void;
}

class Timeout extends Mismatch {}

/** Gives one result for each job, in their order. */
export async function runJobs(suite: Suite, jobs: readonly Job[], options: RunOptions): Promise<Result[]> {
  const results = new Map<Job, Result>();
  let lost: string | undefined;

  async function attempt(job: Job, trial: Trial): Promise<Outcome> {
    if (options.signal?.aborted) return { status: 'error', message: 'Not run: interrupted.' };
    if (lost) return { status: 'error', message: `Not run: ${lost}` };
    let error = await race(job, trial, options.timeoutMs).catch((thrown: unknown) => thrown);
    const [leftover] = await trial.end();
    if (leftover && (!error || error instanceof Skip)) error = new Error(`Cleaning up failed: ${messageOf(leftover)}`);
    if (error instanceof Timeout || isOutage(error)) {
      // Without this, a target that hangs midway would cost a full timeout for every case left.
      await suite.probe().catch((cause: unknown) => {
        lost = messageOf(cause);
      });
      if (lost) return { status: 'error', message: lost };
    }
    return expecting(options.knownFailing?.(job), outcomeOf(error));
  }

  async function run(job: Job): Promise<void> {
    const trial = new Trial();
    const startedAt = performance.now();
    const outcome = await attempt(job, trial);
    const { name, rule, protocol } = job;
    const durationMs = Math.round(performance.now() - startedAt);
    const result = { name, rule, protocol, ...outcome, durationMs, trace: trial.trace };
    results.set(job, result);
    options.onResult?.(result);
  }

  await pMap(
    jobs.filter((job) => !job.alone),
    run,
    { concurrency: options.concurrency },
  );
  await pMap(
    jobs.filter((job) => job.alone),
    run,
    { concurrency: 1 },
  );
  return jobs.flatMap((job) => results.get(job) ?? []);
}

function race(job: Job, trial: Trial, timeoutMs: number): Promise<void> {
  return new Promise((resolve, reject) => {
    const expire = (): void =>
      reject(new Timeout('the wait', trial.awaiting ?? 'an answer to the last call', `none in ${timeoutMs / 1000} s`));
    const timer = setTimeout(expire, timeoutMs);
    trial.defer(() => clearTimeout(timer));
    job.run(trial).then(resolve, reject);
  });
}

/** Errors that the transport made up carry no detail. */
const isOutage = (error: unknown): boolean =>
  error instanceof ConnectError && error.findDetails(ErrorDetailSchema).length === 0;

function outcomeOf(error: unknown): Outcome {
  if (error === undefined) return { status: 'passed' };
  if (error instanceof Skip) return { status: 'skipped', message: error.message };
  if (error instanceof Mismatch) return { status: 'failed', message: error.message, mismatch: error };
  if (error instanceof ConnectError && error.code !== Code.Unavailable) {
    const actual = `${statusName(error.code)}: ${error.rawMessage}`;
    return { status: 'failed', message: 'the status of the call', mismatch: { expected: 'OK', actual } };
  }
  return { status: 'error', message: messageOf(error) };
}

function expecting(knownReason: string | undefined, outcome: Outcome): Outcome {
  if (knownReason === undefined) return outcome;
  if (outcome.status === 'failed') return { ...outcome, status: 'known_failing', message: knownReason };
  if (outcome.status !== 'passed') return outcome;
  return { status: 'failed', message: `It passed, but is listed as known to fail: ${knownReason}` };
}
