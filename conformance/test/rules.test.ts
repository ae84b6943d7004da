import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { adapterCases } from '../src/adapter/cases/index.js';
import { statusName } from '../src/runner/expect.js';
import { serverCases } from '../src/server/cases/index.js';
import { statuses } from '../src/server/error-codes.js';

const protocol = readFileSync(new URL('../../docs/protocol.md', import.meta.url), 'utf8');
const rules = [...protocol.matchAll(/^### (.+)$/gm)].map(([, anchor]) => anchor);
const rows = [...protocol.matchAll(/^\| `([a-z_]+)` +\| `([A-Z_]+)` +\|/gm)].map(([, code, status]) => [code, status]);
const cases = [...serverCases, ...adapterCases];

test('every cited rule exists, once, and every rule is cited', () => {
  expect(rules.toSorted()).toEqual([...new Set(cases.map(({ rule }) => rule))].sort());
});

test('the table of error codes agrees with the statuses that the cases expect', () => {
  const expected = Object.entries(statuses).map(([code, status]) => [code, statusName(status)]);
  const beyondACaller = [
    'overloaded',
    'newer_format',
    'artifact_corrupt',
    'unavailable',
    'internal',
    'tools_unavailable',
    'schedule_configured',
  ];
  expect(rows.filter(([code]) => !beyondACaller.includes(code)).sort()).toEqual(expected.sort());
});

test('the table has every code that our server can send', () => {
  // Read as text: the runner never imports the server.
  const source = readFileSync(new URL('../../server/src/errors.ts', import.meta.url), 'utf8');
  const codes = source.match(/(?<=^ {2})\w+(?=: Code\.)/gm);
  expect(rows.map(([code]) => code).sort()).toEqual(codes?.sort());
});

test('case names are distinct paths', () => {
  const names = cases.map(({ name }) => name);
  expect(new Set(names).size).toBe(names.length);
  for (const name of names) expect(name).toMatch(/^[a-z0-9-]+(\/[a-z0-9-]+)+$/);
});
