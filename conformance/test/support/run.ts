import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import { describeResult, explain, isBad } from '../../src/report/report.js';
import { runJobs } from '../../src/runner/run.js';
import { selectJobs } from '../../src/runner/select.js';

export const built = (path: string) => fileURLToPath(new URL(`../../../dist/${path}`, import.meta.url));

/** Runs cases in this process, and closes the suite. */
export async function runSuite(suite, globs = [], options = {}) {
  try {
    return await runJobs(suite, selectJobs(suite.jobs, globs), { concurrency: 8, timeoutMs: 45_000, ...options });
  } finally {
    await suite.close();
  }
}

/** What went wrong, in the words that a user would read. */
export const problems = (results) =>
  results
    .filter(({ status }) => isBad(status))
    .map((result) => describeResult(result, []))
    .map((report) => [report.name, ...explain(report)].join('\n'));

/** Runs the built command. */
export function runCli(args: string[], env = {}): Promise<{ code: number; stdout: string; stderr: string }> {
  return new Promise((resolve) => {
    const options = { env: { PATH: process.env.PATH, ...env }, maxBuffer: 2 ** 26 };
    execFile(process.execPath, [built('conformance/src/main.js'), ...args], options, (error, stdout, stderr) =>
      resolve({ code: error ? Number(error.code) : 0, stdout, stderr }),
    );
  });
}

/** Runs the command, which must succeed, and returns its output. */
export async function passes(args, env) {
  const { code, stdout, stderr } = await runCli(args, env);
  expect(code, stdout.slice(0, 20_000) + stderr).toBe(0);
  expect(stderr).toBe('');
  console.log(stdout.trim().split('\n').at(-1));
  return stdout;
}
