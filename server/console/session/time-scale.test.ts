import { expect, test } from 'vitest';
import { timeScale } from './time-scale.js';

const stretch = (startMs: number, endMs: number) => ({ startMs, endMs });

test('an hour of waiting is drawn as long as the longest work, and a short wait to scale', () => {
  const hour = 3_600_000;
  const work = [stretch(0, 4000), stretch(5000 + hour, 6000 + hour)];
  const { at } = timeScale(stretch(0, 6000 + hour), work, [stretch(4000, 5000), stretch(5000, 5000 + hour)]);
  expect([0, 4000, 5000, 5000 + hour, 6000 + hour].map((ms) => Math.round(100 * at(ms)))).toEqual([0, 40, 50, 90, 100]);
});
