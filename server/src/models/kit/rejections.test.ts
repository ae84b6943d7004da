import fc from 'fast-check';
import { expect, it } from 'vitest';
import { RejectionReason } from '#proto';
import { classify, retryAfterMs } from './rejections.js';

const error = (fields) => JSON.stringify({ error: fields });

it.each([
  [502, '<html>Bad Gateway</html>', 'SERVER_ERROR', false],
  [408, '', 'SERVER_ERROR', false],
  [413, 'null', 'PROMPT_TOO_LONG', false],
  [500, error({ type: 'exceed_context_size_error' }), 'PROMPT_TOO_LONG', false],
  [429, error({ message: 'Over the maximum context length per minute; see billing' }), 'RATE_LIMITED', false],
  [429, error({ code: 'project_spend_limit_exceeded' }), 'PROVIDER_ERROR', false],
  [404, error('model "x" not found'), 'PROVIDER_ERROR', false],
  [400, error({ message: 'Your credit balance is too low' }), 'PROVIDER_ERROR', false],
  [400, error({ message: 'max_tokens: too large' }), 'PROVIDER_ERROR', false],
  [400, error({ message: 'Unsupported', param: 'reasoning_effort' }), 'PROVIDER_ERROR', false],
  [400, error({ message: 'messages.0.content.1: Could not process image' }), 'PROVIDER_ERROR', true],
  [400, `[${error({ message: 'Unable to process input image' })}]`, 'PROVIDER_ERROR', true],
])('classifies %i %s', (status, body, reason, contentRefused) => {
  expect(classify(body, status)).toMatchObject({ reason: RejectionReason[reason], contentRefused });
});

it('obeys x-should-retry', () => {
  expect(classify('', 500, { 'x-should-retry': 'false' }).reason).toBe(RejectionReason.PROVIDER_ERROR);
  expect(classify('', 409, { 'x-should-retry': 'true' }).reason).toBe(RejectionReason.SERVER_ERROR);
});

it('classifies any body at all', () => {
  const body = fc.oneof(fc.jsonValue(), fc.json(), fc.string());
  const property = fc.property(body, (body) => classify(body).reason !== RejectionReason.UNSPECIFIED);
  fc.assert(property, { seed: 1 });
});

it.each([
  [{}, 0],
  [{ 'retry-after-ms': '12.5', 'retry-after': '9' }, 13],
  [{ 'retry-after-ms': 'soon', 'retry-after': '2' }, 2000],
  [{ 'retry-after': '-1' }, 0],
  [{ 'retry-after': 'Thu, 01 Jan 1970 00:00:01 GMT' }, 0],
  [{ 'retry-after': 'Fri, 31 Dec 9999 23:59:59 GMT' }, 2 ** 31 - 1],
])('reads the retry hint in %j', (headers, ms) => {
  expect(retryAfterMs(headers)).toBe(ms);
});
