import fc from 'fast-check';
import { expect, it } from 'vitest';
import { ThinkTags } from './think-tags.js';

it('splits the same however the text is cut into deltas', () => {
  const pieces = fc.array(fc.constantFrom('<think>', '</think>', '<', '</t', 'hink>', '<t', 'a', '\n'));
  const property = fc.property(pieces, fc.integer({ min: 1, max: 9 }), (pieces, size) => {
    const whole = pieces.join('');
    const seen = { text: '', thinking: '' };
    const into = (side: keyof typeof seen) => (delta: string) => {
      seen[side] += delta;
    };
    const tags = new ThinkTags(into('text'), into('thinking'));
    for (let at = 0; at < whole.length; at += size) tags.write(whole.slice(at, at + size));
    tags.end();
    const match = /^<think>(.*?)(?:<\/think>\s*(.*))?$/s.exec(whole);
    expect(seen).toEqual(match ? { thinking: match[1], text: match[2] ?? '' } : { thinking: '', text: whole });
  });
  fc.assert(property, { numRuns: 1000, seed: 1 });
});
