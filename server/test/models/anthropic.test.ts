import { afterEach, describe, expect, it, vi } from 'vitest';
import { FinishReason, RejectionReason, Thinking } from '#proto';
import { anthropic } from '../../src/models/anthropic/index.js';
import { API_KEY } from '../support/provider.js';
import {
  ask,
  assistant,
  attached,
  attachment,
  lookupTool,
  resultOf,
  sharedProvider,
  TestContext,
  text,
  user,
} from './harness.js';

const provider = await sharedProvider();
const claude = (options = {}) =>
  anthropic({ model: 'claude-sonnet-4-6', apiKey: API_KEY, baseUrl: provider.url, ...options });
afterEach(() => vi.unstubAllEnvs());

/** The body that the provider accepted for this prompt. */
async function sent(prompt, model = claude(), context = new TestContext()) {
  expect(await ask(model, prompt, context)).toMatchObject({ rejected: undefined, error: undefined });
  return provider.requests.at(-1)?.body;
}

const block = (content_block, ...deltas) => [
  { type: 'content_block_start', index: 0, content_block },
  ...deltas.map((delta) => ({ type: 'content_block_delta', index: 0, delta })),
  { type: 'content_block_stop', index: 0 },
];
const stop = (stop_reason) => [{ type: 'message_delta', delta: { stop_reason } }, { type: 'message_stop' }];

describe('setting up', () => {
  it('takes its key and address from the environment', async () => {
    vi.stubEnv('ANTHROPIC_API_KEY', ` ${API_KEY}\r\n`);
    vi.stubEnv('ANTHROPIC_BASE_URL', `${provider.url}/gateway/`);
    await sent({}, anthropic({ model: 'claude-sonnet-4-6', headers: { 'anthropic-beta': 'x-1' } }));
    expect(provider.requests[0]).toMatchObject({
      path: '/gateway/v1/messages',
      headers: { authorization: `Bearer ${API_KEY}`, 'anthropic-beta': 'x-1', 'content-type': 'application/json' },
    });
    expect(provider.requests[0].headers).toHaveProperty('anthropic-version');
  });

  it.each([
    [{ apiKey: undefined }, 'provider_key_missing'],
    [{ apiKey: ' ' }, 'provider_key_missing'],
    [{ apiKey: 'secret\nx: y' }, 'provider_key_missing'],
    [{ baseUrl: 'localhost:1' }, 'invalid_base_url'],
    [{ baseUrl: 'http://me:secret@127.0.0.1:1' }, 'invalid_base_url'],
    [{ params: { stream: false } }, 'invalid_params'],
    [{ params: { tools: {} } }, 'invalid_params'],
  ])('refuses %j', (options, code) => {
    vi.stubEnv('ANTHROPIC_API_KEY', undefined);
    const message = expect.not.stringContaining('secret');
    expect(() => claude(options)).toThrow(expect.objectContaining({ name: 'ConfigError', code, message }));
  });

  it('sends credentials in params to the provider, and keeps them out of its info', async () => {
    const params = { max_tokens: 9, mcp_servers: [{ name: 'crm', authorization_token: 'hunter2' }] };
    const model = claude({ params });
    expect(await sent({}, model)).toMatchObject(params);
    expect(model.info.paramsJson).toBe(JSON.stringify(params).replace('hunter2', '[redacted]'));
  });

  it('shares connections between instances, and keeps their keys apart', async () => {
    const keys = Array.from({ length: 10 }, (_, n) => `key-of-caller-${n}`);
    for (const apiKey of keys) await sent({}, claude({ apiKey }));
    expect(provider.requests.map(({ headers }) => headers.authorization)).toEqual(keys.map((key) => `Bearer ${key}`));
    expect(provider.wire.connections).toBeLessThan(5);
  });
});

describe('requests', () => {
  const adaptive = { type: 'adaptive', display: 'summarized' };
  const disabled = { type: 'disabled' };

  it.each([
    ['claude-sonnet-4-6', 'UNSPECIFIED', undefined, undefined],
    ['claude-sonnet-4-6', 'AUTO', adaptive, undefined],
    ['claude-sonnet-4-6', 'HIGH', adaptive, 'high'],
    ['claude-sonnet-4-6', 'OFF', disabled, undefined],
    ['claude-haiku-4-5-20251001', 'AUTO', undefined, undefined],
    ['claude-haiku-4-5', 'HIGH', { type: 'enabled', budget_tokens: 16_000 }, undefined],
    ['claude-opus-5', 'OFF', disabled, undefined],
    ['claude-haiku-5-5', 'OFF', disabled, undefined],
    ['claude-sonnet-5-5', 'OFF', { type: 'between_tools' }, undefined],
    ['claude-opus-5-5', 'OFF', undefined, 'low'],
    ['claude-sonnet-5-6', 'OFF', undefined, 'low'],
    ['claude-next', 'OFF', undefined, 'low'],
  ])('asks %s for thinking %s', async (model, level, thinking, effort) => {
    const body = await sent({ thinking: Thinking[level] }, claude({ model }));
    expect([body.thinking, body.output_config?.effort]).toEqual([thinking, effort]);
  });

  it("caches by default, and lays a run's params over the operator's", async () => {
    expect((await sent({})).cache_control).toEqual({ type: 'ephemeral' });
    const model = claude({ params: { max_tokens: 10, speed: 'fast' } });
    const body = await sent({ paramsJson: '{"max_tokens":20,"cache_control":null}' }, model);
    expect(body).toMatchObject({ max_tokens: 20, speed: 'fast', model: 'claude-sonnet-4-6', stream: true });
    expect(body).not.toHaveProperty('cache_control');
  });

  it('lets a run add hosted tools, and no others', async () => {
    const search = { type: 'web_search_20260318', name: 'web_search' };
    const body = await sent({ tools: [lookupTool], paramsJson: JSON.stringify({ tools: [search] }) });
    expect(body.tools).toMatchObject([{ name: 'lookup' }, search]);
    const { rejected } = await ask(claude(), { paramsJson: '{"tools":[{"name":"mine","input_schema":{}}]}' });
    expect(rejected?.message).toContain('hosted tools');
  });

  it('sends documents, and attachments of tool results', async () => {
    const context = new TestContext();
    const pdf = await context.put(Buffer.from('%PDF'), 'application/pdf');
    const notes = await context.put(Buffer.from('\ufeffa "b"\r\n'), 'text/plain');
    const reply = assistant({
      kind: { case: 'toolCall', value: { id: 'c1', tool: 'lookup', inputJson: '{}', providerId: 'f.x:0' } },
    });
    const result = resultOf(reply.parts[0], '""', { attachments: [attachment(pdf)] });
    const { messages } = await sent(
      { messages: [user('Read', attached(notes, 'a.txt')), reply, result] },
      claude(),
      context,
    );
    expect(messages[0].content[1]).toMatchObject({ type: 'document', title: 'a.txt', source: { data: 'a "b"\r\n' } });
    expect(messages[2].content).toMatchObject([{ tool_use_id: 'c1', content: [{ source: { data: 'JVBERg==' } }] }]);
  });

  it('has the API enforce an output schema, unless that would rule out right answers', async () => {
    const closed = { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] };
    const body = await sent({ outputSchemaJson: JSON.stringify(closed) });
    expect(body.output_config.format).toEqual({
      type: 'json_schema',
      schema: { ...closed, additionalProperties: false },
    });
    for (const outputSchemaJson of [
      '{"type":"object","properties":{"prices":{"type":"object","additionalProperties":{"type":"number"}}}}',
      '{"type":"array","items":{"$ref":"#"}}',
      '{"type":"array","items":{}}',
    ]) {
      const { output_config, system } = await sent({ outputSchemaJson });
      expect([output_config, system]).toEqual([undefined, expect.stringContaining(outputSchemaJson)]);
    }
  });

  it("asks for a summary without the operator's hosted tools", async () => {
    const model = claude({ params: { tools: [{ type: 'web_search_20260318', name: 'web_search' }] } });
    expect((await sent({ summary: true }, model)).tool_choice).toEqual({ type: 'none' });
  });
});

describe('replies', () => {
  const search = { type: 'server_tool_use', id: 'srv_1', name: 'web_search', input: { query: 'x' }, future: 1 };

  it('replays hosted blocks, redacted thinking and citations as they came', async () => {
    const redacted = { type: 'redacted_thinking', data: 'abc' };
    const found = { type: 'web_search_tool_result', tool_use_id: 'srv_1', content: [{ encrypted_content: 'e' }] };
    const citation = { type: 'web_search_result_location', encrypted_index: 'i' };
    const events = [
      ...block(redacted),
      ...block({ ...search, input: {} }, { type: 'input_json_delta', partial_json: '{"query": "x"}' }),
      ...block(found),
      ...block(
        { type: 'text', text: '' },
        { type: 'citations_delta', citation },
        { type: 'text_delta', text: 'So "x".' },
      ),
      ...stop('end_turn'),
    ];
    provider.reply({ events });
    const context = new TestContext();
    const { parts } = await ask(claude(), {}, context);
    expect(parts.map(({ kind }) => kind.case)).toEqual(['reasoning', 'hosted', 'hosted', 'text']);
    const { messages } = await sent({ messages: [user('Hi'), assistant(...parts), user('More')] }, claude(), context);
    expect(messages[1].content).toEqual([
      redacted,
      search,
      found,
      { type: 'text', text: 'So "x".', citations: [citation] },
    ]);
  });

  it('continues a paused turn, and takes another turn if that one was abandoned', async () => {
    provider.reply({ hosted: [search], finish: 'paused' });
    const context = new TestContext();
    const { parts, done } = await ask(claude(), {}, context);
    expect(done?.finishReason).toBe(FinishReason.PAUSED);
    const paused = [user('Hi'), assistant(...parts)];
    expect((await sent({ messages: paused }, claude(), context)).messages.at(-1).content).toEqual([search]);
    const { messages } = await sent({ messages: [...paused, user('Never mind')] }, claude(), context);
    expect(messages[1].content).toMatchObject([search, { type: 'web_search_tool_result', tool_use_id: 'srv_1' }]);
  });

  it('leaves out blank text, and blocks whose opaque side is gone', async () => {
    const stripped = assistant(
      { kind: { case: 'reasoning', value: 'Hm' } },
      { kind: { case: 'hosted', value: 'x' } },
      text('\n'),
    );
    const { messages } = await sent({ messages: [user('One'), stripped, user('Two')] });
    expect(messages).toMatchObject([{ role: 'user', content: [{ text: 'One' }, { text: 'Two' }] }]);
  });

  it('stores nothing for plain text and calls, and does not repair a cut-off call', async () => {
    provider.reply({ text: 'Hi', toolCalls: [{ tool: 'lookup', inputJson: '{"amount":10' }], finish: 'truncated' });
    const context = new TestContext();
    expect((await ask(claude(), {}, context)).parts[1].kind.value).toMatchObject({ inputJson: '{"amount":10' });
    expect(context.artifacts.size).toBe(0);
  });

  it.each(['schema_enforcement_failed', null])('does not use a reply whose stop reason is %s', async (reason) => {
    provider.reply({ events: [...block({ type: 'text', text: '{}' }), ...stop(reason)] });
    expect(await ask(claude())).toMatchObject({
      done: undefined,
      error: { message: expect.stringContaining(`${reason}`) },
    });
  });

  it('reports the input tokens of a reply that breaks off', async () => {
    provider.reply({ text: 'Hi', fault: 'cut', usage: { inputTokens: 9, outputTokens: 1, cacheWriteTokens: 4 } });
    const { chunks } = await ask(claude());
    expect(chunks[0]).toMatchObject({ case: 'usage', value: { inputTokens: 9n, cacheWriteTokens: 4n } });
  });

  it('does not retry a spend limit, though it is a 429', async () => {
    const error = {
      type: 'rate_limit_error',
      message: 'Spent',
      details: { error_code: 'enforced_spend_limit_reached' },
    };
    provider.reply({ raw: { status: 429, body: JSON.stringify({ error }) } });
    expect((await ask(claude())).rejected?.reason).toBe(RejectionReason.PROVIDER_ERROR);
  });
});
