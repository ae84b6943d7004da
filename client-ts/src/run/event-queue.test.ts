import fc from 'fast-check';
import { expect, test } from 'vitest';
import { EventQueue } from './event-queue.js';

test('any mix of pushes and reads gives each event once, in order, and then the end', async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(fc.boolean(), { maxLength: 40 }), async (pushOrRead) => {
      const queue = new EventQueue();
      const pushed = [];
      const reads = [];
      for (const [step, push] of pushOrRead.entries()) {
        if (push) queue.push(pushed[pushed.push({ type: 'step_end', step }) - 1]);
        else reads.push(queue.next());
      }
      queue.end();
      while (reads.length <= pushed.length) reads.push(queue.next());
      const results = await Promise.all(reads);
      expect(results.slice(0, pushed.length).map(({ value }) => value)).toEqual(pushed);
      expect(results.slice(pushed.length).every(({ done }) => done)).toBe(true);
    }),
    { seed: 7 },
  );
});

test('an error comes after the events that preceded it', async () => {
  const queue = new EventQueue();
  queue.push({ type: 'step_end', step: 1 });
  queue.end(new Error('lost'));
  expect(await queue.next()).toMatchObject({ value: { step: 1 } });
  await expect(queue.next()).rejects.toThrow('lost');
});
