import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { PromptSchema } from '#proto';
import { PromptDecoder } from './prompt-decoder.js';

const encode = (fields) => toBinary(PromptSchema, create(PromptSchema, fields));
const message = (value) => ({ parts: [{ kind: { case: 'text', value } }] });

test('every request decodes as it would alone, and never changes afterwards', () => {
  const piece = fc.record({
    systemPrompt: fc.string(),
    tools: fc.array(fc.record({ name: fc.string() }), { maxLength: 1 }),
    messages: fc.array(fc.string().map(message), { maxLength: 2 }),
  });
  const property = fc.property(fc.array(fc.tuple(fc.nat(), piece.map(encode))), (steps) => {
    const decoder = new PromptDecoder();
    const requests = [new Uint8Array()];
    const prompts = steps.map(([base, added]) => {
      requests.push(Buffer.concat([base % 2 ? requests.at(-1) : requests[base % requests.length], added]));
      return decoder.decode('session', requests.at(-1));
    });
    expect(prompts).toEqual(requests.slice(1).map((bytes) => fromBinary(PromptSchema, bytes)));
  });
  fc.assert(property, { seed: 5 });
});

test('tools and older messages keep their identity', () => {
  const decoder = new PromptDecoder();
  const bytes = encode({ tools: [{ name: 'search' }], messages: [message('One')] });
  const first = decoder.decode('session', bytes);
  const second = decoder.decode('session', Buffer.concat([bytes, encode({ messages: [message('Two')] })]));
  expect(second.tools).toBe(first.tools);
  expect(second.messages[0]).toBe(first.messages[0]);
});
