import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseExact, printExact, unmark } from './exact-json.js';

const number = fc.oneof(
  fc.bigInt().map(String),
  fc.tuple(fc.integer(), fc.bigInt({ min: 10n ** 15n })).map((digits) => digits.join('.')),
  fc.constantFrom('9007199254740993', '1e999', '-1E-400', '0.1'),
);
const text = fc
  .array(fc.oneof(number, fc.constantFrom('"', '\\', ' ')))
  .map((pieces) => JSON.stringify(pieces.join('')));
const json = fc.array(fc.oneof(number, text)).map((items) => `{"items":[${items}]}`);

test('numbers and text come back as written, also from inside a string', () => {
  const property = fc.property(json, (written) => {
    const value = parseExact(written);
    expect(printExact(value)).toBe(written);
    expect(JSON.parse(unmark(JSON.stringify(JSON.stringify(value))))).toBe(written);
  });
  fc.assert(property, { seed: 11 });
});

test('a number that a double holds stays a number', () => {
  expect(parseExact('[9007199254740991,0.30000000000000004,1.0]')).toEqual([2 ** 53 - 1, 0.1 + 0.2, 1]);
});
