import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Trace } from '../runner/trace.js';
import { toJunit } from './junit.js';
import { describeResult, printable, summarise } from './report.js';

const result = (status, fields = {}) => ({
  name: 'a/b',
  rule: 'r',
  status,
  durationMs: 1,
  trace: new Trace(),
  ...fields,
});
const verdict = (statuses, strict = false) =>
  summarise(
    'target',
    statuses.map((status) => describeResult(result(status), [])),
    1,
    strict,
  ).ok;

test('the verdict needs a case that ran, and none that failed or could not run', () => {
  expect(verdict(['passed', 'skipped', 'known_failing'])).toBe(true);
  expect(verdict(['passed', 'skipped'], true)).toBe(false);
  expect(verdict(['passed', 'error'])).toBe(false);
  expect(verdict(['passed', 'failed'])).toBe(false);
  expect(verdict(['skipped'])).toBe(false);
});

test('no token reaches a report, wherever the target puts it', () => {
  const trace = new Trace();
  trace.conceal('minted-secret');
  trace.note('<', 'Send', { context: { token: 'grant-secret' }, text: 'minted-secret, user-secret' });
  const mismatch = { expected: 'user-secret', actual: { secret: 'listed-secret' } };
  const report = describeResult(result('failed', { trace, mismatch, message: 'user-secret' }), ['user-secret']);
  expect(JSON.stringify(report)).not.toContain('-secret');
  expect(report.trace).toEqual([expect.stringContaining('"text":"[redacted], [redacted]"')]);
});

test("a target's text cannot steer a terminal or break the XML", () => {
  const hostile = fc.string({
    unit: fc.oneof(
      fc.constantFrom('\x1b', '\x9b', '\0', '\ud800', '<', '"', '&'),
      fc.string({ unit: 'binary', maxLength: 1 }),
    ),
  });
  fc.assert(
    fc.property(hostile, (text) => {
      expect(printable(text, [], 5).isWellFormed()).toBe(true);
      const report = describeResult(
        result('failed', { message: text, mismatch: { expected: text, actual: text } }),
        [],
      );
      const xml = toJunit(summarise('target', [report], 1, false));
      expect(xml.replaceAll('\n', '')).not.toMatch(/\p{Cc}|&(?!#\d+;)/u);
      expect(xml).toMatch(/<failure message="[^<>"]*">[^<>]*<\/failure>/);
    }),
    { seed: 7 },
  );
});
