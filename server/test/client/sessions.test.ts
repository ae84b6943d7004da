import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { createSession, deleteSession, fileAttachment, listSessions, Session, tool } from '#client';
import { collect, gate } from '../support/async.js';
import { add, call, onBothPaths, outcomes, png, scripted, until } from './harness.js';

const texts = (messages) => messages.map(({ text }) => text);

const clerk = {
  ...scripted([call('stamp')]),
  tools: [tool({ name: 'stamp', handler: () => 'stamped' })],
  permission: 'ask',
  approver: 'The caller',
};

onBothPaths({ agents: { clerk } }, ({ agent, server, options }) => {
  const session = (script = [], more = {}) => createSession({ ...options(), ...scripted(script), ...more });

  describe('sessions', () => {
    test('each turn sees the turns before it, and settings outlive the object that gave them', async () => {
      const chat = await session();
      await chat.send('one');
      const historian = await Session.resume(chat.id, { ...options(), params: { script: [{ echo: 'history' }] } });
      expect(texts(JSON.parse((await historian.send('two')).text))).toEqual(['one', 'one', 'two']);

      const third = await (await Session.resume(chat.id, options())).send('three');
      expect(JSON.parse(third.text)).toHaveLength(5);
      expect(await chat.messages({ turn: 3 })).toMatchObject(third.messages);
      expect(await chat.info()).toMatchObject({ id: chat.id, turns: 3, activeRunId: undefined });
    });

    test('a session resumed without its tools fails their calls, and does not hang', async () => {
      const { id } = await session([call('add', { a: 1, b: 2 })], { tools: [add] });
      const result = await (await Session.resume(id, options())).send('go');
      expect(result.text).toContain('no tool named add');
    });

    test('a session takes another turn after an error and after an abort', async () => {
      const chat = await session([{ fail: { code: 'provider_error' } }]);
      await expect(chat.send('one')).rejects.toMatchObject({ code: 'provider_error' });
      const slow = await Session.resume(chat.id, { ...options(), ...scripted([{ delayMs: 50_000 }]) });
      const stream = slow.stream('two');
      await until(stream, 'step_start');
      slow.abort();
      await stream;
      expect((await agent([{ text: 'Fine' }]).run('three', { sessionId: chat.id })).text).toBe('Fine');
    });

    /** A session whose first turn is held up in a tool. */
    async function busy() {
      const [started, finish] = [gate(), gate()];
      const handler = vi.fn().mockImplementationOnce(() => {
        started.open();
        return finish.opened;
      });
      const chat = await session([call('work'), { text: 'Done' }], { tools: [tool({ name: 'work', handler })] });
      const first = chat.stream('one');
      await started.opened;
      return { chat, first, finish };
    }

    test('a busy session rejects a turn by default, and names the run in the way', async () => {
      const { chat, first, finish } = await busy();
      await expect(chat.send('two')).rejects.toMatchObject({ code: 'session_busy', runId: await first.runId });
      finish.open();
      expect((await first).stopReason).toBe('end_turn');
    });

    test("ifBusy: 'queue' starts after the run ahead", async () => {
      const { chat, finish } = await busy();
      const second = chat.stream('two', { ifBusy: 'queue' });
      await second.runId;
      finish.open();
      await second;
      expect(texts(await chat.messages()).filter(Boolean)).toEqual(['one', 'Done', 'two', 'Done']);
    });

    test("ifBusy: 'interrupt' aborts the running and the queued turns", async () => {
      const { chat, first } = await busy();
      const second = chat.stream('two', { ifBusy: 'queue' });
      await second.runId;
      const results = await Promise.all([first, second, chat.send('three', { ifBusy: 'interrupt' })]);
      expect(results.map(({ stopReason }) => stopReason)).toEqual(['aborted', 'aborted', 'end_turn']);
    });

    test('a repeated requestId joins the first run', async () => {
      const handler = vi.fn();
      const run = (prompt) => agent([call('ping')], { tools: [tool({ name: 'ping', handler })] }).run(prompt, once);
      const once = { requestId: crypto.randomUUID() };
      expect(await run('go')).toEqual(await run('go'));
      expect(handler).toHaveBeenCalledOnce();
      await expect(run('other')).rejects.toMatchObject({ code: 'request_id_reused' });
    });

    test('a fork continues from its turn, and outlives its source', async () => {
      const chat = await session();
      await chat.send('one');
      await chat.send('two');
      const fork = await chat.fork({ turn: 1 });
      await chat.delete();
      await fork.send('other');
      expect(texts(await fork.messages())).toEqual(['one', 'one', 'other', 'other']);
      await expect(Session.resume(chat.id, options())).rejects.toMatchObject({ code: 'session_not_found' });
    });

    test('sessions are listed by their labels, newest first, until they are deleted', async () => {
      const metadata = { user: crypto.randomUUID() };
      const older = await session([], { metadata });
      await session();
      const newer = await agent().run('hi', { metadata });
      const listed = async () => (await collect(listSessions({ ...options(), metadata }))).map(({ id }) => id);
      expect(await listed()).toEqual([newer.sessionId, older.id]);
      await expect(deleteSession(older, options())).rejects.toMatchObject({ code: 'invalid_option' });
      await deleteSession(older.id, options());
      expect(await listed()).toEqual([newer.sessionId]);
    });

    test('a prompt takes attachments from bytes, from a file and by ref', async () => {
      const folder = await mkdtemp(join(tmpdir(), 'fenceline-files-'));
      onTestFinished(() => rm(folder, { recursive: true }));
      await writeFile(join(folder, 'Scan.PNG'), png.data);
      const chat = await session();
      const { messages } = await chat.send(['Compare', png, await fileAttachment(join(folder, 'Scan.PNG'))]);
      const [, { ref }] = messages[0].parts;
      expect(await server.read(ref)).toEqual(Buffer.from(png.data));
      expect(messages[0].parts).toEqual([
        { type: 'text', text: 'Compare' },
        { type: 'attachment', name: png.name, ref },
        { type: 'attachment', name: 'Scan.PNG', ref },
      ]);
      expect((await chat.send([{ ref }])).messages[0].parts).toEqual([{ type: 'attachment', ref }]);
    });

    test('a message larger than a frame comes back whole', async () => {
      const prompt = 'é'.repeat(2_500_000);
      const chat = await session([{ text: 'Read' }]);
      await chat.send(prompt);
      expect((await chat.messages()).map(({ text }) => text === prompt)).toEqual([true, false]);
    });

    test('a host agent runs by name, and its requests go to onPermission', async () => {
      const onPermission = vi.fn(() => ({ approved: true }));
      const chat = await createSession({ ...options(), agent: 'clerk', onPermission });
      expect(outcomes(await chat.send('go'))).toEqual(['stamped']);
      expect(onPermission).toHaveBeenCalledOnce();
    });
  });

  describe('bad input gets a coded error that names the cause, and stores nothing', () => {
    const named = (name, more = {}) => ({ tools: [{ ...add, name, ...more }] });

    test.each([
      ['unknown_model', /nope/, { model: 'nope' }],
      ['provider_key_missing', /ANTHROPIC_API_KEY/, { model: 'claude-sonnet-4-6', params: undefined }],
      ['duplicate_tool', /add/, { tools: [add, add] }],
      ['invalid_tool_name', /two words/, named('two words')],
      ['invalid_schema', /odd/, named('odd', { schema: { type: 'object', properties: { a: { type: 'text' } } } })],
      ['invalid_schema', /odd.*Date/, named('odd', { schema: z.object({ at: z.date() }) })],
      ['unauthenticated', /token/, { token: 'wrong' }],
      ['unknown_agent', /nobody/, { agent: 'nobody', model: undefined, params: undefined }],
      ['agent_locked', /clerk/, { agent: 'clerk' }],
      ['approver_required', /onPermission/, { permission: 'ask' }],
      ['invalid_option', /permission.*"readOnly"/, { permission: 'readOnly' }],
      ['invalid_option', /risk.*"severe"/, named('odd', { risk: 'severe' })],
      ['invalid_option', /maxSteps.*1\.5/, { maxSteps: 1.5 }],
      ['limit_exceeded', /maxSteps/, { maxSteps: 10_001 }],
      ['invalid_url', /url/, { url: 'localhost:7411' }],
      ['invalid_token', /^(?!.*secret)/, { token: 'secret\nvalue' }],
    ])('%s: %s', async (code, message, bad) => {
      const before = await server.contents();
      const error = { code, message: expect.stringMatching(message) };
      await expect(agent([], bad).run('hi')).rejects.toMatchObject(error);
      await expect(session([], bad)).rejects.toMatchObject(error);
      expect(await server.contents()).toEqual(before);
    });

    test.each([
      ['empty_prompt', ' \n', {}],
      ['empty_prompt', [], {}],
      ['invalid_option', undefined, {}],
      ['invalid_attachment', [{ path: 'cat.png' }], {}],
      ['content_unsupported', [{ ...png, mediaType: 'audio/wav' }], {}],
      ['artifact_not_found', [png, { ref: { sha256: '0'.repeat(64), bytes: 1, mediaType: 'image/png' } }], {}],
      ['session_not_found', 'hi', { sessionId: 'nope' }],
    ])('%s', async (code, prompt, runOptions) => {
      const before = await server.contents();
      await expect(agent().run(prompt, runOptions)).rejects.toMatchObject({ code });
      expect(await server.contents()).toEqual(before);
    });

    test('run_not_found', async () => {
      await expect(agent().attach('nope').result()).rejects.toMatchObject({ code: 'run_not_found' });
    });
  });
});
