import { randomInt } from 'node:crypto';
import { expect, test } from 'vitest';
import { hasPostgres } from '../support/databases.js';
import { groupBy } from './evidence.js';
import { faults } from './faults.js';
import { runChaos } from './harness.js';

const long = process.env.CHAOS === 'long';
const size = long ? { faults: 200, runs: 5000 } : { faults: 20, runs: 300 };
const seed = Number(process.env.CHAOS_SEED ?? (long ? randomInt(1e9) : 1));

test.skipIf(!hasPostgres && !long)(
  `the promises hold through ${size.faults} faults and ${size.runs} runs (CHAOS_SEED=${seed})`,
  { timeout: long ? 1_800_000 : 300_000 },
  async () => {
    const { violations, counts, struck } = await runChaos({ seed, ...size });
    const byKind = [...groupBy(struck, String)].map(([name, { length }]) => [name, length]);
    console.log({ seed, faults: struck.length, ...Object.fromEntries(byKind), ...counts });

    expect(violations).toEqual([]);
    expect(counts.runs).toBeGreaterThanOrEqual(size.runs);
    // Faults that hit nothing would prove nothing.
    expect(new Set(struck)).toEqual(new Set(Object.keys(faults)));
    expect(counts.hostToolStarts).toBeGreaterThan(0);
    expect(counts.takeovers).toBeGreaterThan(0);
  },
);
