import { create } from '@bufbuild/protobuf';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { AgentEventSchema, MessageSchema, Role } from '#proto';
import { historyRows, Rows } from './rows.js';

const deltas = fc.array(fc.string({ minLength: 1 }), { maxLength: 3 });
const attempt = fc.record({ thinking: deltas, text: deltas });
const steps = fc.array(fc.record({ attempts: fc.array(attempt, { minLength: 1, maxLength: 3 }), calls: fc.nat(2) }));

const content = (rows) =>
  rows.map(({ kind, text, tool, result }) => ({ kind, text, tool, output: result?.outcome.value }));

test("a run's events and its messages give the same rows, however often its steps were repeated", () => {
  fc.assert(
    fc.property(steps, (script) => {
      const streamed = new Rows();
      const messages = [];
      const event = (name, value) => streamed.addEvent(1, create(AgentEventSchema, { kind: { case: name, value } }));
      const message = (role, ...kinds) =>
        messages.push(create(MessageSchema, { role, turn: 1, parts: kinds.map((kind) => ({ kind })) }));
      for (const [position, { attempts, calls }] of script.entries()) {
        for (const { thinking, text } of attempts) {
          event('stepStart', { step: position + 1 });
          for (const delta of thinking) event('thinking', { delta });
          for (const delta of text) event('textDelta', { delta });
        }
        const { thinking, text } = attempts.at(-1);
        message(Role.ASSISTANT, { case: 'reasoning', value: thinking.join('') });
        if (text.length > 0) message(Role.ASSISTANT, { case: 'text', value: text.join('') });
        const ids = Array.from({ length: calls }, (_, call) => `${position}-${call}`);
        for (const id of ids) {
          event('toolCall', { id, tool: id });
          message(Role.ASSISTANT, { case: 'toolCall', value: { id, tool: id } });
        }
        for (const id of ids.reverse()) {
          event('toolResult', { id, outputJson: id });
          message(Role.TOOL, { case: 'toolResult', value: { callId: id, outcome: { case: 'outputJson', value: id } } });
        }
      }
      expect(content(streamed.all)).toEqual(content(historyRows(messages).slice(0, -1)));
      expect(new Set(streamed.all.map(({ key }) => key)).size).toBe(streamed.all.length);
    }),
    { seed: 10 },
  );
});
