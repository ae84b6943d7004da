import { randomBytes, randomUUID } from 'node:crypto';
import { create, toBinary } from '@bufbuild/protobuf';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { listSessions, Session, tool } from '#client';
import { addPiece, ListMessagesResponseSchema, MessageSchema, Role } from '#proto';
import { hasPostgres } from '../support/databases.js';
import { startHost } from '../support/host.js';
import { conversation, copyOf, exported, hasArtifact, image, prompts, refusal, sharedHost, texts } from './support.js';

const host = await sharedHost({ limits: { importTurns: 5 }, agents: { clerk: { model: 'scripted' } } });
const { sessions, artifacts } = host.clients;
const chatOf = (...said: string[]) => conversation(host.connection, ...said);
const stalls = { params: { script: [{ delayMs: 600_000 }] } };

async function stalled(id: string, connection = host.connection) {
  const stream = (await Session.resume(id, { ...connection, ...stalls })).stream('stalled');
  for await (const { type } of stream) if (type === 'step_start') break;
  return { stream };
}

async function pages(request) {
  const all = [await sessions.listMessages(request)];
  while (all.at(-1).nextPageToken) {
    all.push(await sessions.listMessages({ ...request, pageToken: all.at(-1).nextPageToken }));
  }
  return all;
}

test('turns that are queued in a burst run in the order in which they arrived', async () => {
  const chat = await conversation({ transport: host.host.transport, token: host.token });
  const said = Array.from({ length: 30 }, (_, i) => `turn ${i}`);
  // An attachment is stored first, so these requests take longer to prepare than the ones behind them.
  const turns = said.map((text, i) => chat.send(i % 2 ? text : [text, image()], { ifBusy: 'queue' }));
  expect((await Promise.all(turns)).map(({ runId }) => runId)).toEqual(said.map((_, i) => `${chat.id}.${i + 1}`));
});

test.each([0, 1, 2 ** 18 - 1, 2 ** 18, 2 ** 18 + 1, 2 ** 21])(
  'an artifact of %i bytes reads back whole',
  async (size) => {
    const data = randomBytes(size);
    const { ref } = await artifacts.putArtifact({ data, mediaType: 'application/pdf' });
    const pieces = [];
    for await (const piece of artifacts.readArtifact({ ref })) pieces.push(piece.data);
    expect(Buffer.concat(pieces).equals(data)).toBe(true);
  },
);

describe('listing', () => {
  test('sessions come newest first, and need every label asked for', async () => {
    const user = randomUUID();
    const made = [];
    for (const colour of ['red', 'blue', 'red']) {
      made.push((await conversation({ ...host.connection, metadata: { user, colour } })).id);
    }
    const ids = async (metadata) => {
      const found = [];
      for await (const { id } of listSessions({ ...host.connection, metadata })) found.push(id);
      return found;
    };
    expect(await ids({ user })).toEqual(made.toReversed());
    expect(await ids({ user, colour: 'red' })).toEqual([made[2], made[0]]);
    expect(await ids({ user: `${user}' or '1'='1` })).toEqual([]);
    const first = await sessions.listSessions({ pageSize: 2 });
    const second = await sessions.listSessions({ pageSize: 2, pageToken: first.nextPageToken });
    expect([...first.sessions, second.sessions[0]].map(({ id }) => id)).toEqual(made.toReversed());
    expect(await refusal(sessions.listSessions({ pageToken: 'x' }))).toMatchObject({ code: 'invalid_page_token' });
  });

  test('a large message comes in pieces that join, in either order, with no page near 4 MiB', async () => {
    const large = `a${'😀'.repeat(1_200_000)}`;
    const chat = await conversation({ ...host.connection, params: { script: [{ text: 'Read.' }] } });
    await chat.send(['before', large, 'after']);
    for (const newestFirst of [false, true]) {
      const all = await pages({ sessionId: chat.id, newestFirst });
      for (const page of all) expect(toBinary(ListMessagesResponseSchema, page).length).toBeLessThan(3.6 * 2 ** 20);
      const joined = [];
      for (const piece of all.flatMap(({ messages }) => messages)) addPiece(joined, piece);
      expect(joined.map(({ index }) => index)).toEqual(newestFirst ? [2, 1] : [1, 2]);
      const { parts } = joined.find(({ index }) => index === 1);
      expect(parts.map(({ kind }) => (kind.value === large ? 'large' : kind.value.length))).toEqual([6, 'large', 5]);
    }
    const copy = await copyOf(host, chat.id);
    expect(copy.messages.length).toBeGreaterThan(2);
    await sessions.importSession(copy);
    const [{ parts }] = await (await Session.resume(copy.session.id, host.connection)).messages();
    expect(parts.map(({ text }) => text.length)).toEqual([6, large.length, 5]);
  });

  test('the turn filter finds a finished, a running and an inherited turn, and none that never started', async () => {
    const chat = await (await chatOf('a', 'b', 'x')).fork({ turn: 2 });
    const { stream } = await stalled(chat.id);
    const queued = chat.stream('queued', { ifBusy: 'queue' });
    await queued.runId;
    const byTurn = () => Promise.all([1, 2, 3, 4, 5].map((turn) => texts(chat, turn)));
    const expected = [['a', 'a'], ['b', 'b'], ['stalled'], [], []];
    expect(await byTurn()).toEqual(expected);
    for (const run of [queued, stream]) {
      run.abort();
      await run;
    }
    expect(await byTurn()).toEqual(expected);
    expect(await refusal(chat.fork({ turn: 4 }))).toMatchObject({ code: 'turn_not_finished' });
    expect(await (await chat.fork()).info()).toMatchObject({ turns: 3 });
  });
});

describe('forks and deletion', () => {
  test('a fork has the settings of its turn, and the labels of its source under its own', async () => {
    const chat = await conversation({ ...host.connection, systemPrompt: 'old', metadata: { a: '1', b: '1' } }, 'one');
    await (await Session.resume(chat.id, { ...host.connection, systemPrompt: 'new' })).send('two');
    const { session } = await sessions.forkSession({ sessionId: chat.id, turn: 1, metadata: { b: '2' } });
    expect(session).toMatchObject({ turns: 1, settings: { systemPrompt: 'old' }, metadata: { a: '1', b: '2' } });
    expect(await refusal((await chatOf()).fork())).toMatchObject({ code: 'turn_not_finished' });
  });

  test('in any family of forks, a deletion takes exactly what no survivor shares', async () => {
    const step = fc.tuple(fc.constantFrom('say', 'fork', 'fork', 'delete'), fc.nat(), fc.nat());
    const family = fc.asyncProperty(fc.array(step, { minLength: 10, maxLength: 16 }), async (steps) => {
      const refs = [];
      const say = async ({ chat, turns }) => {
        const { ref } = await artifacts.putArtifact(image());
        await chat.send([ref.sha256, { ref }]);
        refs.push(ref);
        turns.push(ref.sha256);
      };
      const living = [{ chat: await chatOf(), turns: [] }];
      for (let i = 0; i < 3; i++) await say(living[0]);
      for (const [action, who, where] of steps) {
        const member = living[who % living.length];
        const turn = 1 + (where % member.turns.length);
        if (action === 'say') await say(member);
        else if (action === 'delete' && living.length > 1) await living.splice(who % living.length, 1)[0].chat.delete();
        else living.push({ chat: await member.chat.fork({ turn }), turns: member.turns.slice(0, turn) });
      }
      for (; living.length > 0; await living.shift().chat.delete()) {
        for (const { chat, turns } of living) expect(await prompts(chat)).toEqual(turns);
        const kept = refs.map(({ sha256 }) => living.some(({ turns }) => turns.includes(sha256)));
        expect(await Promise.all(refs.map((ref) => hasArtifact(host, ref)))).toEqual(kept);
      }
      for (const ref of refs) expect(await hasArtifact(host, ref)).toBe(false);
    });
    await fc.assert(family, { seed: 6, numRuns: Number(process.env.FUZZ_RUNS ?? 2) });
  });

  test('deleting a whole line of forks at once leaves the last one whole', async () => {
    const line = [await chatOf('0')];
    for (let i = 1; i < 6; i++) {
      line.push(await line.at(-1).fork());
      await line.at(-1).send(String(i));
    }
    const last = line.pop();
    await Promise.all([last.send('6'), ...line.map((chat) => chat.delete())]);
    expect(await prompts(last)).toEqual([...'0123456']);
  });

  test('an artifact stays while another session uses it, or while a later put holds it', async () => {
    const picture = image();
    const { ref } = await artifacts.putArtifact(picture);
    const [first, second] = [await chatOf(), await chatOf()];
    for (const chat of [first, second]) await chat.send([picture]);
    await second.delete();
    expect(await hasArtifact(host, ref)).toBe(true);
    await artifacts.putArtifact(picture);
    await first.delete();
    const third = await chatOf();
    await third.send([{ ref }]);
    await third.delete();
    expect(await hasArtifact(host, ref)).toBe(false);
  });

  test('a run in progress stops, and so does its tool', async () => {
    let deleted: Promise<void>;
    let signal: AbortSignal;
    const handler = (_, context) => {
      signal = context.signal;
      deleted = chat.delete();
      return new Promise(() => {});
    };
    const script = [{ toolCalls: [{ tool: 'wait' }] }];
    const chat = await conversation({
      ...host.connection,
      tools: [tool({ name: 'wait', handler })],
      params: { script },
    });
    expect(await refusal(chat.send('go'))).toMatchObject({ code: 'run_not_found' });
    await deleted;
    expect(signal.aborted).toBe(true);
    expect(await refusal(chat.send('again'))).toMatchObject({ code: 'session_not_found' });
  });

  test.skipIf(!hasPostgres)('a run on another node stops too', async () => {
    const first = await startHost({ database: 'postgres' });
    onTestFinished(first.close);
    const other = await startHost({ storage: first.storage });
    onTestFinished(other.close);
    const chat = await conversation(first.connection, 'a');
    const { stream } = await stalled(chat.id, other.connection);
    await chat.delete();
    expect(await refusal(stream)).toMatchObject({ code: 'run_not_found' });
  });
});

describe('export and import', () => {
  const text = (value) => ({ kind: { case: 'text', value } });
  const call = (more = {}) => ({
    kind: { case: 'toolCall', value: { id: 'c', tool: 'pay', inputJson: '{}', ...more } },
  });
  const result = (more = {}) => ({
    kind: {
      case: 'toolResult',
      value: { callId: 'c', tool: 'pay', outcome: { case: 'outputJson', value: '1' }, ...more },
    },
  });
  const user = { role: Role.USER, parts: [text('Hi')] };
  const asks = (...parts) => ({ role: Role.ASSISTANT, parts });
  const answers = (...parts) => ({ role: Role.TOOL, parts });
  const note = (first, last) => ({ role: Role.NOTE, parts: [text('In short')], replaces: { first, last } });
  const importOf = (history, id = randomUUID()) => ({
    session: { id, settings: { model: 'scripted' } },
    messages: history.map((message, i) => create(MessageSchema, { index: i + 1, turn: 1, ...message })),
  });

  test.for([
    ['leaves a gap', [{ ...user, index: 2 }]],
    ['out of order', [user, { ...user, index: 3 }]],
    ['has the turn 0', [{ ...user, turn: 0 }]],
    ['not a user message', [asks(text('Hi'))]],
    ['no known role', [user, { ...user, role: 9 }]],
    ['has no parts', [user, asks()]],
    ['blank text', [{ ...user, parts: [text(' ')] }]],
    ['continues nothing', [{ ...user, parts: [{ ...text('Hi'), continues: true }] }]],
    ['toolCall part', [{ ...user, parts: [call()] }]],
    ['without a ref', [{ ...user, parts: [{ kind: { case: 'attachment', value: {} } }] }]],
    ['has no result', [user, asks(call())]],
    ['before every tool call has its result', [user, asks(call()), user]],
    ['no open call', [user, answers(result())]],
    ['no open call', [user, asks(call()), answers(result()), answers(result())]],
    ['malformed or taken', [user, asks(call(), call())]],
    ['malformed or taken', [user, asks(call({ id: 'call_5_0' })), answers(result({ callId: 'call_5_0' }))]],
    ['invalid name', [user, asks(call({ tool: 'a b' }))]],
    ['not a JSON object', [user, asks(call({ inputJson: '[]' }))]],
    ['neither JSON', [user, asks(call()), answers(result({ outcome: { case: 'outputJson', value: '{' } }))]],
    ['does not come before it', [user, note(1, 2)]],
    ['parts a call from its result', [user, asks(call()), answers(result()), note(1, 2)]],
    ['parts a call from its result', [user, asks(call()), answers(result()), note(3, 3)]],
  ])('a history is refused, and nothing stored: %s', async ([cause, history]) => {
    const request = importOf(history);
    expect(await refusal(sessions.importSession(request))).toMatchObject({
      code: 'invalid_history',
      message: expect.stringContaining(cause),
    });
    const sessionId = request.session.id;
    expect(await refusal(sessions.getSession({ sessionId }))).toMatchObject({ code: 'session_not_found' });
  });

  test('a bad id and too many turns are refused', async () => {
    expect(await refusal(sessions.importSession(importOf([], '../x')))).toMatchObject({ code: 'invalid_request' });
    const long = importOf([1, 2, 3, 4, 5, 6].map((turn) => ({ ...user, turn })));
    expect(await refusal(sessions.importSession(long))).toMatchObject({ code: 'limit_exceeded', limit: 'importTurns' });
  });

  test('imported calls are data: no tool runs, and there is no run to approve or attach to', async () => {
    const request = importOf([user, asks(call()), answers(result())]);
    await sessions.importSession(request);
    let paid = 0;
    const tools = [tool({ name: 'pay', handler: () => ++paid })];
    const chat = await Session.resume(request.session.id, { ...host.connection, tools });
    expect(await refusal(chat.attach(`${chat.id}.1`))).toMatchObject({ code: 'run_not_found' });
    expect(await refusal(chat.decide(`${chat.id}.1`, 'c', { approved: true }))).toMatchObject({
      code: 'run_not_found',
    });
    expect(await chat.send('next')).toMatchObject({ text: 'next', runId: `${chat.id}.2` });
    expect(paid).toBe(0);
  });

  test('imports that race store each turn once, and any imported turn can be forked', async () => {
    const copy = await copyOf(host, (await chatOf('a', 'b', 'c')).id);
    const ends = [6, 2, 4, 6];
    await Promise.all(ends.map((end) => sessions.importSession({ ...copy, messages: copy.messages.slice(0, end) })));
    const chat = await Session.resume(copy.session.id, host.connection);
    expect(await prompts(chat)).toEqual(['a', 'b', 'c']);
    expect(await prompts(await chat.fork({ turn: 2 }))).toEqual(['a', 'b']);
  });

  test("a host agent's session comes back under that agent", async () => {
    const chat = await conversation({ ...host.connection, model: undefined, agent: 'clerk' }, 'a');
    expect((await sessions.importSession(await copyOf(host, chat.id))).session).toMatchObject({ agent: 'clerk' });
  });

  test('an export after any index is the rest of the whole', async () => {
    const { id } = await chatOf(...'abcdefghijklmnopqrst');
    const { messages } = await exported(host, id);
    for (const after of [1, 7, 8, 9, 23, 24, 25, 39, 40, 41]) {
      expect((await exported(host, id, after)).messages).toEqual(messages.slice(after));
    }
  });
});
