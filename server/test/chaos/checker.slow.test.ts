import { describe, expect, test } from 'vitest';
import { hasPostgres } from '../support/databases.js';
import { brokenBuild, withoutDeduplication, withoutEpochGuard } from './broken-build.js';
import { type Plan, runChaos } from './harness.js';

async function rulesBrokenBy(plan: Omit<Plan, 'seed' | 'runs'>) {
  const { violations } = await runChaos({ seed: 1, runs: 100, patienceMs: 5000, ...plan });
  return [...new Set(violations.map(({ rule }) => rule))];
}

// A fault must land at the right moment, so a search can come up empty. A blind checker fails every time.
describe.skipIf(!hasPostgres)('the checker fails a build', { retry: 2 }, () => {
  test('without the epoch guard', async () => {
    const root = brokenBuild(withoutEpochGuard);
    const rules = await rulesBrokenBy({
      root,
      kinds: ['node cut off from Postgres', 'cut caller connections'],
      faults: 10,
    });
    expect(rules).toContain('commit under a stale epoch');
  });

  test('that starts a host tool again after a crash', async () => {
    const rules = await rulesBrokenBy({ repeatsHostCharges: true, kinds: ['kill -9'], faults: 10 });
    expect(rules).toContain('side effect started twice');
  });

  test('without call deduplication', async () => {
    const root = brokenBuild(withoutDeduplication);
    const rules = await rulesBrokenBy({ root, kinds: ['cut caller connections'], faults: 10 });
    expect(rules).toContain('side effect started twice');
  });
});

test('a patch that no longer matches is an error', () => {
  const patch = { folder: 'server/migrations', find: /no such text/g, replace: '' };
  expect(() => brokenBuild([patch])).toThrow('update the patch');
});
