import fc from 'fast-check';
import { afterAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { Session, tool, withAttachments } from '#client';
import { anthropic, openai } from '../../src/index.js';
import { scanEntries } from '../../src/store/entries.js';
import { startHost } from '../support/host.js';
import { API_KEY, type ProviderReply, startProvider } from '../support/provider.js';
import { requestsOnReload } from '../support/reload.js';
import { conversation, copyOf, image, refusal, sharedHost, withDatabase } from './support.js';

const WINDOW_TOKENS = 3000;
const filler = (chars: number) => 'x'.repeat(chars);

/** What the provider answers next, and whether it gives summaries. It refuses what is poisoned or too long. */
const plan = { replies: [] as ProviderReply[], summaries: true, maxChars: Infinity };
const provider = await startProvider(({ raw }) => {
  if (raw.includes('POISON')) return { error: 'invalid_request' };
  if (raw.length > plan.maxChars) return { error: 'prompt_too_long' };
  if (raw.includes('<conversation>')) return plan.summaries ? { text: 'They talked.' } : { error: 'unauthorized' };
  return plan.replies.shift() ?? { thinking: 'Hm.', text: 'Fine.' };
});
afterAll(() => provider.close());
beforeEach(() => {
  Object.assign(plan, { replies: [], summaries: true, maxChars: Infinity });
  provider.reset();
});

const small = { apiKey: API_KEY, maxInputTokens: WINDOW_TOKENS };
const models = {
  claude: anthropic({ ...small, model: 'claude-sonnet-4-6', baseUrl: provider.url }),
  responses: openai({ ...small, model: 'gpt-6-sol', baseUrl: provider.openaiUrl }),
  chat: openai({ ...small, model: 'local', baseUrl: provider.openaiUrl, accepts: [] }),
  roomy: anthropic({ apiKey: API_KEY, model: 'claude-sonnet-4-6', baseUrl: provider.url }),
};
const host = await sharedHost({ models });

const tools = [
  tool({ name: 'look', readOnly: true, handler: () => withAttachments('A picture', [image()]) }),
  tool({ name: 'dump', readOnly: true, handler: () => filler(5000) }),
  tool({ name: 'fail', handler: () => Promise.reject(new Error('Out of order')) }),
  tool({ name: 'wipe', dangerous: true, handler: () => 'Wiped' }),
  tool({ name: 'poison', handler: () => 'POISON' }),
];

const call = fc.record(
  {
    tool: fc.constantFrom('look', 'dump', 'fail', 'wipe', 'missing', 'bad name!'),
    inputJson: fc.constantFrom('{}', '{"a":', '[1]'),
    id: fc.constantFrom('same', 'call_2_0', 'not portable!'),
  },
  { requiredKeys: ['tool'] },
);
const reply = fc.oneof(
  {
    weight: 3,
    arbitrary: fc.record(
      {
        thinking: fc.constant('Let me see.'),
        text: fc.constantFrom('Well.', ' ', filler(2000)),
        toolCalls: fc.array(call, { minLength: 1, maxLength: 3 }),
        finish: fc.constantFrom('complete', 'complete', 'complete', 'truncated', 'refused'),
      },
      { requiredKeys: ['toolCalls'] },
    ),
  },
  fc.constantFrom(
    {},
    { thinking: 'Only a thought.' },
    { text: 'Half of', fault: 'cut' },
    { text: 'Half of', finish: 'truncated' },
    { error: 'server_error' },
    { error: 'invalid_request' },
    { error: 'prompt_too_long' },
    { error: 'unauthorized' },
  ),
);
const turn = fc.record({
  kind: fc.constant('turn'),
  prompt: fc.constantFrom('Hi', filler(3000), ['Look', image()]),
  replies: fc.array(reply, { maxLength: 3 }),
  summaries: fc.constantFrom(true, true, false),
  abortAt: fc.constantFrom('never', 'never', 'never', 'step_start', 'text_delta', 'tool_call'),
});
const action = fc.oneof(
  { weight: 5, arbitrary: turn },
  fc.record({ kind: fc.constant('poison'), byTool: fc.boolean() }),
  fc.record({ kind: fc.constant('fork'), at: fc.nat(), deleteSource: fc.boolean() }),
  fc.record({ kind: fc.constant('import') }),
  fc.record({
    kind: fc.constant('repin'),
    settings: fc.record({
      model: fc.constantFrom('claude', 'responses', 'chat'),
      systemPrompt: fc.constantFrom('', 'Be brief.'),
      thinking: fc.constantFrom('auto', 'off'),
      maxSteps: fc.constantFrom(2, 50),
    }),
  }),
);

test('after any mix of endings, forks, compactions, re-pins and imports, the next turn succeeds', async () => {
  const own = await startHost({ models });
  onTestFinished(own.close);
  const base = { ...own.connection, tools, maxRetries: 0, maxUnknownRetries: 1 };
  const property = fc.asyncProperty(fc.array(action, { minLength: 6, maxLength: 10 }), async (actions) => {
    provider.reset();
    let chat = await conversation({ ...base, model: 'claude' });
    const perform = {
      async turn({ prompt, replies, summaries, abortAt }) {
        Object.assign(plan, { replies: [...replies], summaries });
        const stream = chat.stream(prompt);
        try {
          for await (const { type } of stream) if (type === abortAt) stream.abort();
        } catch (error) {
          if (error.code !== 'content_unsupported') throw error;
        }
      },
      async poison({ byTool }) {
        Object.assign(plan, { replies: [{ toolCalls: [{ tool: 'poison' }] }], summaries: true });
        expect(await refusal(chat.send(byTool ? 'Hi' : 'POISON'))).toMatchObject({ code: 'provider_error' });
      },
      async fork({ at, deleteSource }) {
        const [source, { turns }] = [chat, await chat.info()];
        if (turns > 0) chat = await source.fork({ turn: turns - (at % Math.min(turns, 3)) });
        if (turns > 0 && deleteSource) await source.delete();
      },
      async import() {
        const copy = await copyOf(own, chat.id);
        await own.clients.sessions.importSession(copy);
        chat = await Session.resume(copy.session.id, base);
      },
      async repin({ settings }) {
        chat = await Session.resume(chat.id, { ...base, ...settings });
      },
    };
    for (const next of actions) await perform[next.kind](next);
    Object.assign(plan, { replies: [], summaries: true });
    expect(await chat.send('And now?')).toMatchObject({ text: 'Fine.', stopReason: 'end_turn' });
    expect(provider.requests.flatMap(({ problem }) => problem ?? [])).toEqual([]);
  });
  await fc.assert(property, { seed: Number(process.env.FUZZ_SEED ?? 6), numRuns: Number(process.env.FUZZ_RUNS ?? 10) });
  await own.close();

  const kinds = new Set();
  await withDatabase(own.storage, async (database) => {
    for (const { key, head } of await database.query('select key, head from fenceline.sessions')) {
      const entries = [];
      for await (const { entry } of scanEntries(database, key, { first: 1, last: head })) entries.push(entry);
      for (const { live, reloaded } of requestsOnReload(entries)) expect(reloaded).toEqual(live);
      for (const { kind, message } of entries.flatMap(({ records }) => records)) {
        kinds.add(message?.replaces && kind.case ? 'summary' : kind.case);
      }
    }
  });
  expect([...kinds]).toEqual(
    expect.arrayContaining(['summary', 'checkpoint', 'forked', 'turnImported', 'abortRequested']),
  );
}, 280_000);

const notes = async (chat: Session) => (await chat.messages()).filter(({ role }) => role === 'note');

test('a provider with a smaller window than it states gets a summary, and the turn goes on', async () => {
  const chat = await conversation({ ...host.connection, model: 'roomy' }, ...Array(6).fill(filler(1000)));
  plan.maxChars = 2500;
  expect(await chat.send('More')).toMatchObject({ text: 'Fine.' });
  expect(provider.requests.at(-1).raw).toContain('They talked.');
  expect(await chat.messages()).toHaveLength(7 * 2 + (await notes(chat)).length);
});

test('a failed compaction loses nothing', async () => {
  plan.summaries = false;
  const said = ['first', 'second', 'third', 'fourth'].map((word) => word + filler(3000));
  const chat = await conversation({ ...host.connection, model: 'claude' }, ...said);
  expect(provider.requests.some(({ raw }) => raw.includes('<conversation>'))).toBe(true);
  for (const prompt of said) expect(provider.requests.at(-1).raw).toContain(prompt);
  expect(await notes(chat)).toEqual([]);
});

test('what a provider refuses is set aside, and the note tells which tools ran', async () => {
  const chat = await conversation({ ...host.connection, model: 'claude', tools }, 'Keep this');
  plan.replies = [{ toolCalls: [{ tool: 'poison' }] }];
  await refusal(chat.send('Go'));
  await chat.send('Again');
  expect(provider.requests.at(-1).raw).toMatch(/Keep this.*The tool poison ran and succeeded/);
  expect(JSON.stringify(await chat.messages())).toContain('POISON');
});

test('content that no provider has seen yet can be set aside after an import too', async () => {
  const chat = await conversation({ ...host.connection, model: 'claude', tools, maxSteps: 1 });
  plan.replies = [{ toolCalls: [{ tool: 'poison' }] }];
  expect(await chat.send('Go')).toMatchObject({ stopReason: 'max_steps' });
  const copy = await copyOf(host, chat.id);
  await host.clients.sessions.importSession(copy);
  const again = await Session.resume(copy.session.id, host.connection);
  expect(await refusal(again.send('Refused'))).toMatchObject({ code: 'provider_error' });
  expect(await again.send('Taken')).toMatchObject({ text: 'Fine.' });
});

test('a large tool output reaches the model in parts that add up to it', async () => {
  const output = Array.from({ length: 700 }, (_, i) => i);
  const chat = await conversation({
    ...host.connection,
    model: 'claude',
    tools: [tool({ name: 'count', handler: () => output })],
  });
  const shown = [];
  const readOn = ({ body }) => {
    const { content } = body.messages.at(-1).content[0];
    const [, part, input] = /^(.*?)(?:\n\[Characters.* with (\{.*\})\])?$/s.exec(content[0].text ?? content);
    shown.push(part);
    return input ? { toolCalls: [{ tool: 'fenceline_read_output', inputJson: input }] } : { text: 'Read.' };
  };
  provider.reply({ toolCalls: ['a', 'b'].map((id) => ({ tool: 'count', id })) }, readOn, readOn);
  expect(await chat.send('Count')).toMatchObject({ text: 'Read.' });
  expect(JSON.parse(shown.join(''))).toEqual(output);
});
