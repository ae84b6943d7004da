import { expect, test } from 'vitest';
import { redact, scrub, secretsIn } from './redact.js';

test.for([
  ['inside JSON', ['pass"word\\1'], JSON.stringify('pass"word\\1'), '"[redacted]"'],
  ['without its scheme', ['Bearer 0123456789'], 'Bad token 0123456789', 'Bad token [redacted]'],
  ['a line at a time', ['first-line\r\nsecond-line\n'], 'second-line', '[redacted]'],
  ['when another is part of it', ['01234567', '01234567-the-rest'], '01234567-the-rest', '[redacted]'],
])('a secret is removed %s', ([, secrets, text, expected]) => {
  expect(redact(text, secrets)).toBe(expected);
});

test('a result keeps short values, and what only looks like a secret', () => {
  const text = 'acme sells sk-0123456789';
  expect(redact(text, ['acme', ''])).toBe(text);
});

test('an error loses those too, also where it is cut', () => {
  expect(scrub('hunter2 and sk-proj-ab****yz, not x', ['hunter2', 'x'])).toBe('[redacted] and [redacted], not x');
  expect(scrub('postgres://me:p@ss@db/x wants Bearer auth', [])).toBe(
    'postgres://me:[redacted]@db/x wants Bearer auth',
  );
  expect(scrub(`${'.'.repeat(1996)}hunter2`, ['hunter2'])).not.toContain('hunt');
});

test("a variable is secret by its name, or for its URL's password", () => {
  const env = { CRM_KEY: 'one-secret', DB: 'postgres://me:two-secret@db/x', MAX_TOKENS: '4096', HOME: '/home/someone' };
  expect(secretsIn(env)).toEqual(['one-secret', 'two-secret']);
});
