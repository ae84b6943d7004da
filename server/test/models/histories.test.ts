import { create } from '@bufbuild/protobuf';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { type Message, PromptSchema } from '#proto';
import { historyProblem } from '../support/provider.js';
import { builtIn } from './adapters.js';
import {
  ask,
  assistant,
  attachment,
  collect,
  lookupTool,
  requestOf,
  resultOf,
  sharedProvider,
  TestContext,
  user,
} from './harness.js';

const provider = await sharedProvider();

const words = fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom('', ' ', '"}],"model":"x', '\\'));
const step = fc.record({
  thinking: fc.option(words, { nil: undefined }),
  text: fc.array(words, { maxLength: 3 }),
  outputs: fc.array(fc.tuple(fc.json({ maxDepth: 1 }), fc.boolean()), { maxLength: 3 }),
  userSpeaks: fc.boolean(),
  systemPrompt: fc.constantFrom('', '', '', 'Be brief.'),
});

describe.each(builtIn)('%s', (_, build) => {
  it('renders any conversation validly, and the same step by step as all at once', async () => {
    const target = { url: provider.url, apiKey: 'some-key' };
    const property = fc.asyncProperty(fc.array(step, { minLength: 2, maxLength: 5 }), async (steps) => {
      const [model, context] = [build(target), new TestContext()];
      const attachments = [attachment(await context.put(Buffer.from('gif'), 'image/gif'))];
      const { tools } = create(PromptSchema, { tools: [lookupTool] });
      const messages: Message[] = [user('Hi')];
      for (const { thinking, text, outputs, userSpeaks, systemPrompt } of steps) {
        provider.reset();
        provider.reply({ thinking, text, toolCalls: outputs.map(() => ({ tool: 'lookup' })) });
        const request = requestOf({ systemPrompt, messages });
        const reply = await collect(model.send({ ...request, prompt: { ...request.prompt, tools } }, context));
        await ask(build(target), { systemPrompt, tools, messages }, context);
        expect(reply).toMatchObject({ rejected: undefined, text: text.join(''), thinking: thinking ?? '' });
        expect(provider.requests[0].raw).toBe(provider.requests[1].raw);
        const calls = reply.parts.filter(({ kind }) => kind.case === 'toolCall');
        const results = outputs.map(([json, attach], n) => resultOf(calls[n], json, attach ? { attachments } : {}));
        messages.push(assistant(...reply.parts), ...results.reverse());
        if (userSpeaks || calls.length === 0) messages.push(user('Go on'));
      }
    });
    await fc.assert(property, { numRuns: 25, seed: 7 });
  });

  it('reads an artifact once for a conversation, and starts again after a compaction', async () => {
    const [model, context] = [build({ url: provider.url, apiKey: 'some-key' }), new TestContext()];
    provider.reply({ thinking: 'Hm', text: 'Yes' });
    const first = user('Hi');
    const messages = [first, assistant(...(await ask(model, {}, context)).parts), user('Two')];
    await ask(model, { messages }, context);
    context.artifacts.clear();
    expect((await ask(model, { messages: [...messages, user('Three')] }, context)).rejected).toBeUndefined();
    await ask(model, { messages: [first, user('A summary')] }, context);
    expect(provider.requests[3].raw).not.toContain('Two');
  });
});

describe('the strict provider', () => {
  const hi = { role: 'user', content: 'Hi' };
  const use = { role: 'assistant', content: [{ type: 'tool_use', id: 'a', name: 'f', input: {} }] };
  const result = { type: 'tool_result', tool_use_id: 'a' };
  const forged = {
    role: 'assistant',
    content: [
      { type: 'thinking', thinking: 'a', signature: 'b' },
      { type: 'text', text: 'c' },
    ],
  };
  const chatCall = { role: 'assistant', tool_calls: [{ id: 'a', function: { name: 'f', arguments: '{}' } }] };

  it.each([
    ['anthropic', [hi, use, hi], 'without tool_result'],
    ['anthropic', [hi, use, { role: 'user', content: [{ type: 'text', text: 'x' }, result] }], 'without tool_result'],
    ['anthropic', [{ role: 'user', content: [result] }], 'unexpected tool_use_id'],
    ['anthropic', [{ role: 'user', content: ' ' }], 'non-whitespace'],
    ['anthropic', [hi, forged, hi], 'Invalid signature'],
    ['responses', [hi, { type: 'function_call', call_id: 'a', name: 'f', arguments: '{}' }], 'No tool output'],
    ['responses', [hi, { type: 'function_call_output', call_id: 'a', output: '' }], 'No tool call'],
    ['chat', [hi, chatCall, hi], 'must be followed by tool messages'],
    ['chat', [{ role: 'user', content: '\ud83d' }], 'lone surrogate'],
  ] as const)('refuses an invalid %s history (%#)', (dialect, messages, problem) => {
    expect(historyProblem(dialect, { model: 'm', max_tokens: 1, messages, input: messages })).toContain(problem);
  });
});
