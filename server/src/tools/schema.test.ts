import { expect, test } from 'vitest';
import { precompile, schemaProblem, validate } from './schema.js';

const field = (schema, more = {}) => JSON.stringify({ properties: { a: schema }, ...more });
const backtracking = field({ pattern: '^(a+)+$' });
const unmatched = JSON.stringify({ a: `${'a'.repeat(60)}!` });

const doubling = Object.fromEntries(
  Array.from({ length: 60 }, (_, i) => [
    i,
    i < 59 ? { allOf: Array(2).fill({ $ref: `#/$defs/${i + 1}` }) } : { minLength: 1 },
  ]),
);

test.for([
  ['a pattern that backtracks', backtracking, unmatched],
  ['the same, behind an escape', backtracking.replace('pattern', 'p\\u0061ttern'), unmatched],
  ['refs that double', field({ $ref: '#/$defs/0' }, { $defs: doubling }), '{"a":"b"}'],
  ['uniqueItems', field({ uniqueItems: true }), JSON.stringify({ a: Array.from({ length: 90_000 }, (_, i) => [i]) })],
])('%s is stopped', ([name, schema, input]) => {
  expect(schemaProblem(schema, true)).toBeUndefined();
  expect(validate(schema, input, name)).toBe('it could not be checked: it takes more than 100 ms');
});

test("a tenant's slow checks are rationed, and another's are not", () => {
  const problems = Array.from({ length: 200 }, () => validate(backtracking, unmatched, 'slow'));
  expect(problems.filter((problem) => problem.includes('too many slow checks')).length).toBeGreaterThan(150);
  expect(validate(backtracking, '{"a":"aa"}', 'other')).toBeUndefined();
});

test('a $ref outside the schema is refused, not fetched', () => {
  expect(schemaProblem(field({ $ref: 'other.json' }), true)).toContain("can't resolve reference");
});

test('a schema that refers to itself without end fails its check', () => {
  expect(validate('{"allOf":[{"$ref":"#"}]}', '{}')).toContain('it could not be checked');
});

test('patterns take lookaheads, Unicode classes and the escapes of other languages', () => {
  for (const pattern of ['^(?!\\.)a_b$', '^\\p{L}_\\p{L}$', '^a\\_b$']) {
    expect(validate(field({ pattern }), '{"a":"a_b"}')).toBeUndefined();
    expect(validate(field({ pattern }), '{"a":"a-b"}')).toContain('must match pattern');
  }
});

test('other work runs between the compiling of two schemas', async () => {
  let turns = 0;
  const count = () => ++turns < 100 && setImmediate(count);
  setImmediate(count);
  await precompile(Array.from({ length: 5 }, (_, i) => field({ const: i })));
  expect(turns).toBeGreaterThanOrEqual(5);
});
