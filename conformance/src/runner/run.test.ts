import { Code, ConnectError } from '@connectrpc/connect';
import { expect, test } from 'vitest';
import { SetupError, skip } from './case.js';
import { equal } from './expect.js';
import { runJobs } from './run.js';
import { parseKnownFailing, selectJobs } from './select.js';

const job = (name, run = async () => {}, fields = {}) => ({ name, rule: 'rule', run, ...fields });
const fails = async () => equal('the sum', 3, 4);
const hangs = () => new Promise(() => {});

function run(jobs, { probe = async () => {}, ...options } = {}) {
  return runJobs({ jobs, probe, close() {} }, jobs, { concurrency: 1, timeoutMs: 30_000, ...options });
}
const statuses = async (...args) => (await run(...args)).map(({ status }) => status);

test('a skip is never a pass, and a fault of the setup is never a failure of the target', async () => {
  const jobs = [
    job('a/pass'),
    job('a/fail', fails),
    job('a/skip', async () => skip('No token.')),
    job('a/refused', () => Promise.reject(new ConnectError('no', Code.NotFound))),
    job('a/outage', () => Promise.reject(new ConnectError('down', Code.Unavailable))),
    job('a/bug', () => Promise.reject(new TypeError('oops'))),
  ];
  expect(await statuses(jobs)).toEqual(['passed', 'failed', 'skipped', 'failed', 'error', 'error']);
});

test('a known failure must fail, and for the right kind of reason', async () => {
  const jobs = [
    job('k/fail', fails),
    job('k/pass'),
    job('k/bug', () => Promise.reject(new Error())),
    job('u/fail', fails),
  ];
  const knownFailing = parseKnownFailing('k # not built yet', 'list', jobs);
  expect(await statuses(jobs, { knownFailing })).toEqual(['known_failing', 'failed', 'error', 'failed']);
});

test('a timeout says what was awaited, and still cleans up', async () => {
  const cleaned = [];
  const waits = (trial) => {
    for (const name of ['first', 'second']) trial.defer(() => cleaned.push(name));
    return trial.until('a miracle', () => false);
  };
  const [result] = await run([job('a/waits', waits)], { timeoutMs: 20 });
  expect(result).toMatchObject({ status: 'failed', mismatch: { expected: 'a miracle' } });
  expect(cleaned).toEqual(['first', 'second']);
});

test('a case that leaves something behind does not pass', async () => {
  const leaves = async (trial) => trial.defer(() => Promise.reject(new Error('still there')));
  expect(await run([job('a/leaves', leaves)])).toMatchObject([
    { status: 'error', message: 'Cleaning up failed: still there' },
  ]);
});

test('once the target is lost, the other cases count against it without running', async () => {
  const probe = () => Promise.reject(new SetupError('It is gone.'));
  expect(await run([job('a/hangs', hangs), job('a/next')], { probe, timeoutMs: 20 })).toMatchObject([
    { status: 'error', message: 'It is gone.' },
    { status: 'error', message: 'Not run: It is gone.' },
  ]);
});

test('an interrupt lets the case in progress finish, and the rest count against the run', async () => {
  const interrupt = new AbortController();
  const jobs = [job('a/one', async () => interrupt.abort()), job('a/two')];
  expect(await statuses(jobs, { signal: interrupt.signal })).toEqual(['passed', 'error']);
});

const named = [
  job('tools/run', fails, { protocol: 'grpc' }),
  job('tools/run', fails, { protocol: 'connect' }),
  job('toolsets/x'),
];

test.each([
  ['tools', 2],
  ['tools/', 2],
  ['grpc/tools', 1],
  ['**/run', 2],
  ['tool*', 3],
])('the glob %s selects %d', (glob, count) => {
  expect(selectJobs(named, [glob])).toHaveLength(count);
});

test('a glob that matches nothing, or an entry with no reason, is refused', () => {
  expect(() => selectJobs(named, ['tools', 'tols'])).toThrow('"tols" matches no case');
  expect(() => selectJobs(named, [''])).toThrow('"" matches no case');
  expect(() => parseKnownFailing('\ntols # typo', 'list.txt', named)).toThrow('list.txt:2: "tols" matches no case');
  expect(() => parseKnownFailing('tools', 'list.txt', named)).toThrow('list.txt:1: expected "GLOB # reason"');
});
