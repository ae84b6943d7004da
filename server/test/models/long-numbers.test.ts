import { expect, it } from 'vitest';
import { API_KEY } from '../support/provider.js';
import { bridged, builtIn } from './adapters.js';
import { ask, lookupTool, sharedProvider } from './harness.js';

const provider = await sharedProvider();
const named = (name: string) =>
  [...builtIn, ...bridged].find(([other]) => other === name)[1]({ url: provider.url, apiKey: API_KEY });
const ID = '12345678901234567891';

it.each(['openai chat', 'aiSdk with openai.chat'])("%s keeps the digits of a run's params", async (name) => {
  await ask(named(name), { paramsJson: `{"seed":${ID}}` });
  expect(provider.requests[0].raw).toContain(`"seed":${ID}`);
});

it('anthropic keeps the digits of an output schema that it narrows', async () => {
  await ask(named('anthropic'), { outputSchemaJson: `{"anyOf":[{"const":${ID}},{"type":"integer","maximum":${ID}}]}` });
  expect(provider.requests[0].raw).toContain(`[{"const":${ID}},{"type":"integer","description":"{maximum: ${ID}}"}]`);
});

/** Replies whose tool input is not a string that can be passed on as it is. */
const wholeBlock = (input: string) => [
  { type: 'message_start', message: { id: 'm', usage: { input_tokens: 1 } } },
  `{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"a","name":"lookup","input":${input}}}`,
  { type: 'content_block_stop', index: 0 },
  { type: 'message_delta', delta: { stop_reason: 'tool_use' }, usage: { output_tokens: 1 } },
  { type: 'message_stop' },
];
const objectArguments = (input: string) => [
  `{"choices":[{"delta":{"tool_calls":[{"function":{"name":"lookup","arguments":${input}}}]},"finish_reason":"stop"}]}`,
];
function wrappedInParallel(input: string) {
  const wrapped = `{"tool_uses":[{"recipient_name":"functions.lookup","parameters":${input}}]}`;
  const item = { type: 'function_call', id: 'f', call_id: 'a', name: 'parallel', arguments: wrapped };
  return [
    { type: 'response.output_item.added', output_index: 0, item },
    { type: 'response.output_item.done', output_index: 0, item: { ...item, status: 'completed' } },
    { type: 'response.completed', response: { usage: { input_tokens: 1, output_tokens: 1 } } },
  ];
}

async function inputOf(name: string, events) {
  provider.reply({ events });
  const { parts, error } = await ask(named(name), { tools: [lookupTool] });
  return error?.message ?? parts[0].kind.value.inputJson;
}

it.each([
  ['anthropic', wholeBlock],
  ['openai chat', objectArguments],
])('%s keeps the digits of tool input that comes as an object', async (name, events) => {
  expect(await inputOf(name, events(`{"id":${ID}}`))).toBe(`{"id":${ID}}`);
});

it.each([
  ['aiSdk with anthropic.messages', wholeBlock],
  ['aiSdk with openai.responses', wrappedInParallel],
])('%s drops a reply whose tool input the SDK has rounded', async (name, events) => {
  expect(await inputOf(name, events('{"ids":[7,null]}'))).toBe('{"ids":[7,null]}');
  expect(await inputOf(name, events(`{"ids":[${ID}]}`))).toBe('The AI SDK may have rounded a number for lookup');
});
