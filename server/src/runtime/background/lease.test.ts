import { pino } from 'pino';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Lease } from './lease.js';

beforeEach(() => vi.useFakeTimers({ toFake: ['performance'] }));
afterEach(() => vi.useRealTimers());

/** Plays one renewal a second: `+` works and `-` fails. */
async function after(renewals: string) {
  let works = true;
  const reserved = { query: async () => (works ? [] : Promise.reject(new Error('timeout'))) };
  const node = { database: { shared: true, reserved }, timing: { leaseMs: 5000 }, peers: {}, catalog: {} };
  const lease = new Lease({ ...node, logger: pino({ level: 'silent' }) });
  for (const renewal of renewals) {
    vi.advanceTimersByTime(1000);
    works = renewal === '+';
    await lease.run().catch(() => {});
  }
  return { reachable: lease.reachable, mayTakeOver: lease.mayTakeOver };
}

test.each([
  ['+++++', true, false],
  ['++++++', true, true],
  ['++++++-', true, false],
  ['++++++--', false, false],
  ['++++++--+++++', true, false],
  ['++++++--++++++', true, true],
])('after the renewals %s, reachable is %s and mayTakeOver is %s', async (renewals, reachable, mayTakeOver) => {
  expect(await after(renewals)).toEqual({ reachable, mayTakeOver });
});
