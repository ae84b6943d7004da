import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { adapterCases } from '../src/adapter/cases/index.js';

const protocol = readFileSync(new URL('../../docs/protocol.md', import.meta.url), 'utf8');
const rules = [...protocol.matchAll(/^### (.+)$/gm)].map(([, anchor]) => anchor);
const cases = [...adapterCases];

test('every cited rule exists, once, and every rule is cited', () => {
  expect(rules.toSorted()).toEqual([...new Set(cases.map(({ rule }) => rule))].sort());
});

test('case names are distinct paths', () => {
  const names = cases.map(({ name }) => name);
  expect(new Set(names).size).toBe(names.length);
  for (const name of names) expect(name).toMatch(/^[a-z0-9-]+(\/[a-z0-9-]+)+$/);
});
