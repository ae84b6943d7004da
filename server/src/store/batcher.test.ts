import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Batcher } from './batcher.js';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

test('items gather behind a quick batch, and overtake a slow one up to the limit', async () => {
  const batches = [];
  const run = (items) => new Promise((resolve) => batches.push({ items, finish: () => resolve(items) }));
  const batcher = new Batcher({ run, maxInFlight: 2, maxWeight: 100, weigh: () => 1 });
  const addThenWait = async (item, ms) => {
    batcher.add(item);
    await vi.advanceTimersByTimeAsync(ms);
    return batches.map(({ items }) => items.join(''));
  };

  expect(await addThenWait('a', 1)).toEqual(['a']);
  expect(await addThenWait('b', 1)).toEqual(['a']);
  expect(await addThenWait('c', 50)).toEqual(['a', 'bc']);
  expect(await addThenWait('d', 50)).toEqual(['a', 'bc']);
  batches[0].finish();
  expect(await addThenWait('e', 1)).toEqual(['a', 'bc', 'de']);
});
