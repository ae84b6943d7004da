import { expect, test, vi } from 'vitest';
import { FencelineError } from '../errors.js';
import { Executor } from './executor.js';

const dispatch = { callId: 'c1', tool: 'pay', inputJson: '{}', idempotencyKey: 'k', timeoutMs: 60_000 };

function setUp(handler = vi.fn(() => 'paid')) {
  const send = vi.fn(async (_call) => {});
  const executor = new Executor({ send }, new Map([['pay', { name: 'pay', handler }]]));
  return { executor, handler, send, outcomes: () => send.mock.calls.map(([call]) => call.value.outcome.value) };
}

test('a call starts once, whether it is dispatched again while running, once answered or once settled', async () => {
  const { executor, handler } = setUp();
  await Promise.all([executor.dispatch('r', dispatch), executor.dispatch('r', dispatch)]);
  await executor.dispatch('r', dispatch);
  executor.settle('c1');
  await executor.dispatch('r', dispatch);
  expect(handler).toHaveBeenCalledOnce();
});

test('a result that was refused during a takeover is sent again when the call comes back', async () => {
  const { executor, send, outcomes } = setUp();
  send.mockRejectedValueOnce(new FencelineError('call_not_dispatched', ''));
  await executor.dispatch('r', dispatch);
  await executor.dispatch('r', dispatch);
  expect(outcomes()).toEqual(['"paid"', '"paid"']);
});

test('a handler that fails because it was told to stop reports nothing', async () => {
  const handler = vi.fn((_, { signal }) => new Promise((_, reject) => signal.addEventListener('abort', reject)));
  const { executor, send } = setUp(handler);
  await executor.dispatch('r', { ...dispatch, timeoutMs: 1 });
  expect(handler.mock.calls[0][1].signal.reason.name).toBe('TimeoutError');
  expect(send).not.toHaveBeenCalled();
});
