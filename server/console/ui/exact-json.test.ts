import fc from 'fast-check';
import { expect, test } from 'vitest';
import { exactJson, outputText } from './exact-json.js';

test('indented JSON means the same, and hides no character', () => {
  fc.assert(
    fc.property(fc.json({ stringUnit: 'binary' }), (json) => {
      const shown = exactJson(json);
      expect(JSON.parse(shown)).toEqual(JSON.parse(json));
      expect(shown.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Cf}]/u);
    }),
    { seed: 10, numRuns: 300 },
  );
});

test('numbers, key order and repeated keys stay as written', () => {
  expect(exactJson('{"2":9007199254740993,"1":[1.50, { }],"2":"a\u202eb"}')).toBe(
    '{\n  "2": 9007199254740993,\n  "1": [\n    1.50,\n    {}\n  ],\n  "2": "a\\u202eb"\n}',
  );
});

test('text that is not JSON is shown as it is, and a string output bare', () => {
  expect(exactJson('{"cut": "of')).toBe('{"cut": "of');
  expect(outputText('"two\\nlines"')).toBe('two\nlines');
});
