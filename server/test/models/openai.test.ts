import { afterEach, describe, expect, it, vi } from 'vitest';
import { FinishReason, RejectionReason, Thinking } from '#proto';
import { openai } from '../../src/models/openai/index.js';
import { API_KEY } from '../support/provider.js';
import { ask, assistant, attachment, lookupTool, resultOf, sharedProvider, TestContext, user } from './harness.js';

const provider = await sharedProvider();
const gpt = (options = {}) => openai({ model: 'gpt-6-sol', apiKey: API_KEY, baseUrl: provider.openaiUrl, ...options });
const llama = (options = {}) => gpt({ model: 'llama', ...options });
afterEach(() => vi.unstubAllEnvs());

/** The body that the provider accepted for this prompt. */
async function sent(model, prompt = {}, context = new TestContext()) {
  expect(await ask(model, prompt, context)).toMatchObject({ rejected: undefined, error: undefined });
  return provider.requests.at(-1)?.body;
}

describe('setting up', () => {
  it('picks the API by model, unless told', async () => {
    for (const model of [
      gpt(),
      llama(),
      gpt({ model: 'gpt-oss:20b' }),
      gpt({ api: 'chat' }),
      llama({ api: 'responses' }),
    ]) {
      await sent(model);
    }
    expect(provider.requests.map(({ dialect }) => dialect)).toEqual(['responses', 'chat', 'chat', 'chat', 'responses']);
  });

  it("sends the environment's key to the environment's address only", async () => {
    vi.stubEnv('OPENAI_API_KEY', API_KEY);
    vi.stubEnv('OPENAI_ORG_ID', 'org-ours');
    vi.stubEnv('OPENAI_BASE_URL', provider.openaiUrl);
    await sent(openai({ model: 'llama' }));
    await sent(openai({ model: 'llama', apiKey: 'callers-own' }));
    vi.stubEnv('OPENAI_BASE_URL', 'http://127.0.0.1:1/v1');
    await sent(openai({ model: 'llama', baseUrl: provider.openaiUrl }));
    expect(provider.requests.map(({ headers }) => [headers.authorization, headers['openai-organization']])).toEqual([
      [`Bearer ${API_KEY}`, 'org-ours'],
      ['Bearer callers-own', undefined],
      [undefined, undefined],
    ]);
  });

  it("needs a key only for OpenAI's own address", async () => {
    vi.stubEnv('OPENAI_API_KEY', undefined);
    vi.stubEnv('OPENAI_BASE_URL', provider.openaiUrl);
    await sent(openai({ model: 'llama' }));
    vi.stubEnv('OPENAI_BASE_URL', undefined);
    expect(() => openai({ model: 'gpt-6-sol' })).toThrow(expect.objectContaining({ code: 'provider_key_missing' }));
  });
});

describe('Responses', () => {
  it.each([
    ['gpt-6-sol', 'UNSPECIFIED', undefined],
    ['gpt-6-sol', 'AUTO', { summary: 'auto' }],
    ['gpt-6-sol', 'HIGH', { effort: 'high', summary: 'auto' }],
    ['gpt-6-sol', 'OFF', { effort: 'none' }],
    ['gpt-6.2-sol', 'OFF', { effort: 'low' }],
    ['gpt-6-astra', 'OFF', { effort: 'low' }],
    ['gpt-4.1', 'HIGH', undefined],
  ])('asks %s for thinking %s', async (model, level, reasoning) => {
    expect((await sent(gpt({ model }), { thinking: Thinking[level] })).reasoning).toEqual(reasoning);
  });

  it('stores nothing at OpenAI, and keeps optional tool inputs optional', async () => {
    expect(await sent(gpt(), { tools: [lookupTool] })).toMatchObject({ store: false, tools: [{ strict: false }] });
  });

  it('sends item ids and hosted calls only beside their reasoning', async () => {
    const search = { type: 'web_search_call', id: 'ws_1', status: 'completed' };
    provider.reply({ thinking: 'Hm', hosted: [search], text: 'Looking', toolCalls: [{ tool: 'lookup', id: 'a' }] });
    const context = new TestContext();
    const { parts } = await ask(gpt(), {}, context);
    const replay = async (kept) => {
      const { input } = await sent(
        gpt(),
        { messages: [user('Hi'), assistant(...kept), resultOf(parts[3], '1')] },
        context,
      );
      return input.slice(1, -1).map(({ id }) => id?.split('_')[0]);
    };
    expect(await replay(parts)).toEqual(['rs', 'ws', 'msg', 'fc']);
    expect(await replay(parts.slice(1))).toEqual([undefined, undefined]);
  });

  it('keeps the phase of a message, and reports a refusal', async () => {
    const item = { type: 'message', id: 'm', phase: 'final_answer', content: [{ type: 'refusal', refusal: 'No.' }] };
    const events = [
      { type: 'response.refusal.delta', delta: 'No.' },
      { type: 'response.output_item.done', item },
      { type: 'response.completed', response: {} },
    ];
    provider.reply({ events });
    const context = new TestContext();
    const reply = await ask(gpt(), {}, context);
    expect(reply).toMatchObject({ text: 'No.', done: { finishReason: FinishReason.REFUSED } });
    const { input } = await sent(gpt(), { messages: [user('Hi'), assistant(...reply.parts), user('Why?')] }, context);
    expect(input[1].phase).toBe('final_answer');
  });

  it('takes the items from the last event when no other has them', async () => {
    const output = [{ type: 'function_call', call_id: 'a', name: 'lookup', arguments: '{}' }];
    provider.reply({ events: [{ type: 'response.completed', response: { output } }] });
    expect((await ask(gpt())).parts).toMatchObject([{ kind: { value: { tool: 'lookup' } } }]);
  });

  it('uses strict output only for a schema that strict mode takes', async () => {
    const open = { type: 'object', properties: { n: { type: 'integer' } }, additionalProperties: false };
    const body = (schema) =>
      sent(gpt({ params: { text: { verbosity: 'low' } } }), { outputSchemaJson: JSON.stringify(schema) });
    expect((await body({ ...open, required: ['n'] })).text).toMatchObject({
      verbosity: 'low',
      format: { strict: true },
    });
    expect((await body(open)).text.format).toMatchObject({ type: 'json_schema', strict: false, schema: open });
    expect((await body({ type: 'array' })).instructions).toContain('{"type":"array"}');
  });
});

describe('Chat Completions on compatible servers', () => {
  const delta = (fields, finish_reason: string | null = null) => ({ choices: [{ delta: fields, finish_reason }] });
  const call = (name, json, more = {}) => delta({ tool_calls: [{ function: { name, arguments: json }, ...more }] });
  const play = (events, context = new TestContext()) => {
    provider.reply({ events });
    return ask(llama(), {}, context);
  };

  it.each([
    ['no index', [call('a', '{"n":', { id: '1' }), call(undefined, '1}'), call('b', '{}', { id: '2' })]],
    ['index 0 twice', [call('a', '{"n":1}', { id: '1', index: 0 }), call('b', '{}', { id: '2', index: 0 })]],
    ['no ids', [call('a', '{"n":1}', { id: '', index: 0 }), call('b', '{}', { id: '', index: 0 })]],
    ['one id twice', [call('a', '{"n":1}', { id: 'x', index: 0 }), call('b', '', { id: 'x', index: 1 })]],
    ['interleaving', [call('a', '{"n"', { index: 0 }), call('b', '', { index: 1 }), call('', ':1}', { index: 0 })]],
    [
      'the name on each piece',
      [call('a', '{"n"', { id: '1' }), call('a', ':1}', { id: '1' }), call('b', '', { id: '2' })],
    ],
    ['objects for arguments', [call('a', { n: 1 }, { index: 0 }), call('b', {}, { index: 1 })]],
    ['no ids or arguments', [call('a', '{"n":1}', { index: 0 }), call('b', '', { index: 0 })]],
  ])('tells calls apart with %s, and runs them after `stop`', async (_, events) => {
    const { parts, done } = await play([...events, delta({}, 'stop'), '[DONE]']);
    expect(parts.map(({ kind }) => kind.value)).toMatchObject([
      { tool: 'a', inputJson: '{"n":1}' },
      { tool: 'b', inputJson: '{}' },
    ]);
    expect(done?.finishReason).toBe(FinishReason.COMPLETE);
  });

  it('replays reasoning_content, and a thought signature that arrives alone', async () => {
    const extra_content = { google: { thought_signature: 'sig' } };
    const context = new TestContext();
    const events = [
      delta({ reasoning_content: 'Hm' }),
      call('lookup', '{}', { id: 'c' }),
      delta({ tool_calls: [{ extra_content }] }, 'stop'),
    ];
    const { parts } = await play(events, context);
    const { messages } = await sent(
      llama(),
      { messages: [user('Hi'), assistant(...parts), resultOf(parts[1], '1')] },
      context,
    );
    expect(messages[1]).toMatchObject({ reasoning_content: 'Hm', tool_calls: [{ id: 'c', extra_content }] });
  });

  it('reads an inline <think> block as thinking', async () => {
    const events = ['<th', 'ink>a < b</th', 'ink>\n\n', 'Yes'].map((content) => delta({ content }));
    expect(await play([...events, delta({}, 'stop')])).toMatchObject({ thinking: 'a < b', text: 'Yes' });
  });

  it.each([
    ['a finish reason without [DONE]', [delta({ content: 'a' }, 'stop')], true],
    ['an empty finish reason, then [DONE]', [delta({ content: 'a' }, ''), '[DONE]'], true],
    ['an empty finish reason alone', [delta({ content: 'a' }, '')], false],
    ['[DONE] without a finish reason', [delta({ content: 'a' }), '[DONE]'], false],
    ['the finish reason `error`', [delta({ content: 'a' }, 'error'), '[DONE]'], false],
  ])('judges %s', async (_, events, whole) => {
    const { done, error } = await play(events);
    expect([Boolean(done), Boolean(error)]).toEqual([whole, !whole]);
  });

  it.each([
    [{ error: { code: 429, message: 'Slow down' }, choices: [] }, RejectionReason.RATE_LIMITED],
    [
      { choices: [{ error: { code: 502, message: 'Upstream' }, finish_reason: 'error' }] },
      RejectionReason.SERVER_ERROR,
    ],
    [{ object: 'error', code: 400, message: 'The maximum context length is 8' }, RejectionReason.PROMPT_TOO_LONG],
    [[{ error: { code: 503, message: 'Busy' } }], RejectionReason.OVERLOADED],
  ])('classifies %j after status 200', async (event, reason) => {
    expect((await play([event])).rejected?.reason).toBe(reason);
  });

  it("moves a result's image into a user message, after every result", async () => {
    provider.reply({ toolCalls: [{ tool: 'lookup' }, { tool: 'lookup' }] });
    const context = new TestContext();
    const { parts } = await ask(llama(), {}, context);
    const attachments = [attachment(await context.put(Buffer.from('gif'), 'image/gif'))];
    const history = [
      user('Hi'),
      assistant(...parts),
      resultOf(parts[0], '1', { attachments }),
      resultOf(parts[1], '2'),
    ];
    const { messages } = await sent(llama(), { messages: history }, context);
    expect(messages.map(({ role }) => role)).toEqual(['user', 'assistant', 'tool', 'tool', 'user']);
    expect(messages[4].content[1].image_url.url).toBe('data:image/gif;base64,Z2lm');
  });

  it('asks for an output schema in words when a grammar would block the tools', async () => {
    const outputSchemaJson = '{"type":"object"}';
    expect((await sent(llama(), { outputSchemaJson })).response_format.json_schema.schema).toEqual({ type: 'object' });
    const body = await sent(llama(), { outputSchemaJson, tools: [lookupTool] });
    expect([body.response_format, body.messages[0].content]).toEqual([
      undefined,
      expect.stringContaining(outputSchemaJson),
    ]);
  });
});
