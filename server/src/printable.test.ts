import fc from 'fast-check';
import { expect, test } from 'vitest';
import { json, line, prose } from './printable.js';

const hostile = fc.constantFrom('\x1b', '\x9b', '\x07', '\r', '\n', '\x7f', '\u202e', '\u{e0041}', '[', '\\', '"');
const text = fc.string({ unit: fc.oneof(hostile, fc.string({ unit: 'binary', maxLength: 1 })) });

test('no text can control a terminal, and JSON loses nothing by it', () => {
  const check = (value) => {
    expect(prose(value).replace(/[\n\t]/g, '')).not.toMatch(/[\p{Cc}\u202e]/u);
    expect(line(value) + json(value)).not.toMatch(/[\p{Cc}\p{Cf}]/u);
    expect(JSON.parse(json({ value }))).toEqual({ value });
  };
  fc.assert(fc.property(text, check), { seed: 8 });
});

test('ordinary prose is unchanged', () => {
  expect(prose('Grüße\n\tשלום 👩‍👧')).toBe('Grüße\n\tשלום 👩‍👧');
});
