import { Code, ConnectError } from '@connectrpc/connect';
import { expect, test } from 'vitest';
import { FencelineError, isTransient } from './errors.js';
import { ErrorDetailSchema } from './proto.js';

const coded = (value) =>
  new ConnectError('No', Code.ResourceExhausted, undefined, [{ desc: ErrorDetailSchema, value }]);

test.each([
  ['overloaded', true, coded({ code: 'overloaded' })],
  ['limit_exceeded', false, coded({ code: 'limit_exceeded' })],
  ['limit_exceeded', false, new ConnectError('HTTP 413')],
  ['unauthenticated', false, new ConnectError('HTTP 401', Code.Unauthenticated)],
  ['unreachable', true, new ConnectError('HTTP 502', Code.Unavailable)],
  // What Connect makes of a stream that is cut between two messages.
  ['unreachable', true, new ConnectError('protocol error: missing EndStreamResponse', Code.InvalidArgument)],
])('%s is worth another try: %s', (code, transient, cause) => {
  const error = FencelineError.from(cause);
  expect([error.code, isTransient(error)]).toEqual([code, transient]);
});

test('a name whose every address refuses still gives a cause', () => {
  const refusals = new AggregateError([new Error('connect ECONNREFUSED ::1:7411')]);
  expect(FencelineError.from(refusals).message).toBe('connect ECONNREFUSED ::1:7411');
});
