import fc from 'fast-check';
import { expect, test } from 'vitest';
import { envelope, envelopeSplitter } from './envelopes.js';

test('messages come out whole and in order, wherever the bytes are cut', () => {
  const messages = fc.array(fc.uint8Array({ maxLength: 40 }));
  const chunkSizes = fc.infiniteStream(fc.integer({ min: 1, max: 60 }));
  fc.assert(
    fc.property(messages, chunkSizes, (sent, sizes) => {
      const received = [];
      const split = envelopeSplitter((_flags, data) => received.push(new Uint8Array(data)));
      let bytes = Buffer.concat(sent.map((message) => envelope([message])));
      while (bytes.length > 0) {
        const size = sizes.next().value;
        split(bytes.subarray(0, size));
        bytes = bytes.subarray(size);
      }
      expect(received).toEqual(sent);
    }),
    { seed: 7 },
  );
});
