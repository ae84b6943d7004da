import fc from 'fast-check';
import { expect, test } from 'vitest';
import { TOOL_NAME } from '../../loop/policy.js';
import { parseArguments } from './results.js';
import { specOf, toolNameOf } from './specs.js';

test.for([
  [undefined, undefined, 'dangerous'],
  [{ readOnlyHint: true, destructiveHint: true }, undefined, 'readOnly'],
  [{ destructiveHint: false }, undefined, ''],
  [{ idempotentHint: true }, undefined, 'idempotent dangerous'],
  [undefined, { readOnly: true }, 'readOnly'],
  [undefined, { dangerous: false, idempotent: true }, 'idempotent'],
  [{ readOnlyHint: true, destructiveHint: false, idempotentHint: true }, { readOnly: false }, 'dangerous'],
])('annotations %j with the override %j', ([annotations, override, expected]) => {
  const tool = { name: 'x', inputSchema: { type: 'object' }, annotations };
  const spec = specOf(tool, { prefix: '', overrides: { x: override } });
  expect(['readOnly', 'idempotent', 'dangerous'].filter((trait) => spec[trait]).join(' ')).toBe(expected);
});

test('different MCP names give different names that a model takes', () => {
  const name = fc.string({ unit: fc.constantFrom('a', '.', '_', 'é', 'x'.repeat(40)), minLength: 1, maxLength: 4 });
  const check = (names) => {
    const mapped = names.map((each) => toolNameOf('crm__', each));
    expect(new Set(mapped).size).toBe(names.length);
    for (const each of mapped) expect(each).toMatch(TOOL_NAME);
  };
  fc.assert(fc.property(fc.uniqueArray(name), check), { seed: 8 });
});

test('an integer that would be rounded is not sent', () => {
  expect(() => parseArguments('{"id":9007199254740993}')).toThrow('cannot be sent exactly');
  const exact = '{"id":"a\\"9007199254740993","n":9007199254740991,"x":0.12345678901234567}';
  expect(parseArguments(exact)).toEqual(JSON.parse(exact));
});
