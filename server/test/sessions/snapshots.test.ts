import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createConnectTransport } from '@connectrpc/connect-node';
import { describe, expect, test } from 'vitest';
import { createSession, deleteSession, exportSession, importSession, Session } from '#client';
import { scratchFolder } from '../support/databases.js';
import { conversation, hasArtifact, image, prompts, refusal, sharedHost } from './support.js';

const [home, away] = await Promise.all([sharedHost(), sharedHost()]);

/** A session with a snapshot in a folder of its own. */
async function saved(...said: string[]) {
  const checkpointDir = join(scratchFolder(), 'chats');
  const chat = await conversation({ ...home.connection, checkpointDir }, ...said);
  const file = join(checkpointDir, `${chat.id}.jsonl`);
  const resumeOn = ({ connection }, more = {}) => Session.resume(chat.id, { ...connection, checkpointDir, ...more });
  return { chat, checkpointDir, file, resumeOn, read: () => readFileSync(file, 'utf8') };
}

describe('a snapshot', () => {
  test('alone brings a session, with its settings, labels and artifacts, to another server', async () => {
    const checkpointDir = scratchFolder();
    const settings = { systemPrompt: 'Be brief.', metadata: { user: 'u1' } };
    const chat = await conversation({ ...home.connection, checkpointDir, ...settings }, 'Grüße 😀\u2028');
    await chat.send(['Look', image(1_500_000)]);
    const again = await Session.resume(chat.id, { ...away.connection, checkpointDir, maxSteps: 3 });
    const messages = await again.messages();
    expect(messages).toEqual(await chat.messages());
    expect(await hasArtifact(away, messages[2].parts[1].ref)).toBe(true);
    expect((await away.clients.sessions.getSession({ sessionId: chat.id })).session).toMatchObject({
      metadata: settings.metadata,
      settings: { systemPrompt: 'Be brief.', maxSteps: 3 },
    });
    expect(readdirSync(checkpointDir)).toEqual([`${chat.id}.jsonl`]);
    expect(statSync(join(checkpointDir, `${chat.id}.jsonl`)).mode & 0o777).toBe(0o600);
  });

  test('is on disk when a turn ends, however it ends and however it is awaited', async () => {
    const { chat, resumeOn, read } = await saved();
    for await (const _ of chat.stream('iterated'));
    expect(read()).toContain('iterated');
    const failing = await resumeOn(home, { params: { script: [{ fail: { code: 'provider_error' } }] } });
    expect(await refusal(failing.send('failed'))).toMatchObject({ code: 'provider_error' });
    expect(read()).toContain('failed');
  });

  test('costs only the new turn on the wire, also in a new process', async () => {
    const { chat, resumeOn } = await saved('a', 'b', 'c');
    await chat.send(['d', image()]);
    const seen = [];
    async function* noted(responses) {
      for await (const response of responses) {
        seen.push(response.item.value.index ?? response.item.case);
        yield response;
      }
    }
    const spy = (next) => async (request) => {
      const response = await next(request);
      if (request.method.name === 'ImportSession') seen.push('import');
      return request.method.name === 'ExportSession' ? { ...response, message: noted(response.message) } : response;
    };
    const transport = createConnectTransport({ baseUrl: home.url, httpVersion: '1.1', interceptors: [spy] });
    await (await resumeOn(home, { transport })).send('e');
    expect(seen).toEqual(['session', 8, 'session', 8, 9, 10]);
  });

  test('that is stale is brought up to date, and takes nothing from the server', async () => {
    const { chat, file, resumeOn, read } = await saved('a');
    const stale = read();
    await chat.send('b');
    const current = read();
    writeFileSync(file, stale);
    expect(await importSession(file, home.connection)).toMatchObject({ turns: 2 });
    expect(await prompts(await resumeOn(home))).toEqual(['a', 'b']);
    expect(read()).toBe(current);
  });

  test('follows a session there and back, and a stale server takes nothing from it', async () => {
    const { chat, resumeOn } = await saved('a');
    await (await resumeOn(away)).send('b');
    await (await resumeOn(home)).send('c');
    expect(await prompts(chat)).toEqual(['a', 'b', 'c']);
    expect(await prompts(await resumeOn(away))).toEqual(['a', 'b', 'c']);
  });

  test('and a server that went different ways are both left alone', async () => {
    const { chat, resumeOn, read } = await saved('a');
    const abroad = await resumeOn(away);
    for (const prompt of ['x', 'same']) await abroad.send(prompt);
    const unsaved = await Session.resume(chat.id, home.connection);
    for (const prompt of ['y', 'same', 'more']) await unsaved.send(prompt);
    const before = read();
    expect(await refusal(resumeOn(home))).toMatchObject({ code: 'history_diverged' });
    expect(await prompts(chat)).toEqual(['a', 'y', 'same', 'more']);
    expect(read()).toBe(before);
  });

  test('stays whole when several writers share it', async () => {
    const { resumeOn, checkpointDir } = await saved();
    const writers = await Promise.all([1, 2, 3, 4].map(() => resumeOn(home, { ifBusy: 'queue' })));
    await Promise.all(writers.map((writer, i) => writer.send(String(i))));
    expect((await prompts(await resumeOn(away))).sort()).toEqual([...'0123']);
    expect(readdirSync(checkpointDir)).toHaveLength(1);
  });

  test('of more turns than one import takes comes back whole', async () => {
    const { session } = await home.clients.sessions.createSession({ settings: { model: 'scripted' } });
    const parts = [{ kind: { case: 'text', value: 'Hi' } }];
    const messages = Array.from({ length: 1001 }, (_, i) => ({ index: i + 1, turn: i + 1, role: 1, parts }));
    for (const some of [messages.slice(0, 1), messages.slice(1)]) {
      await home.clients.sessions.importSession({ session, messages: some });
    }
    const file = join(scratchFolder(), 'long.jsonl');
    await exportSession(session.id, file, home.connection);
    expect(await importSession(file, away.connection)).toMatchObject({ id: session.id, turns: 1001 });
  });

  test("goes with its session, and a fork's stays", async () => {
    const { chat, checkpointDir, file, resumeOn } = await saved('a');
    const fork = await chat.fork();
    writeFileSync(`${file}.left-by-a-crash.tmp`, 'a');
    await chat.delete();
    expect(readdirSync(checkpointDir)).toEqual([`${fork.id}.jsonl`]);
    expect(await refusal(resumeOn(home))).toMatchObject({ code: 'session_not_found' });
    await deleteSession(fork.id, { ...home.connection, checkpointDir });
    expect(readdirSync(checkpointDir)).toEqual([]);
  });

  test('that cannot be written fails the call, and catches up with the next', async () => {
    const { chat, file, read } = await saved('a');
    rmSync(file);
    mkdirSync(file);
    expect(await refusal(chat.send('unsaved'))).toMatchObject({ code: 'snapshot_inaccessible' });
    rmSync(file, { recursive: true });
    await chat.send('c');
    expect(read()).toContain('unsaved');
    const checkpointDir = join(file, 'below-a-file');
    expect(await refusal(createSession({ ...home.connection, checkpointDir }))).toMatchObject({
      code: 'snapshot_inaccessible',
    });
  });
});

describe('a file that was', () => {
  const lines = (change) => (text) => change(text.trimEnd().split('\n')).join('\n');

  test.for([
    ['given CRLF by git', (text) => text.replaceAll('\n', '\r\n')],
    ['given a BOM and CRLF by Notepad', (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`],
    ['stripped of its last newline', (text) => text.trimEnd()],
    ['given blank lines and trailing spaces', (text) => `\n${text.replaceAll('\n', ' \t\n\n')}`],
    ['written again as UTF-8', lines((all) => all.map((line) => JSON.stringify(JSON.parse(line))))],
    ['spaced out', (text) => text.replaceAll('":', '": ')],
  ])('%s opens, and takes more turns', async ([, resave]) => {
    const { file, resumeOn, read } = await saved('é😀\r\n\u2028');
    writeFileSync(file, resave(read()));
    await (await resumeOn(away)).send('b');
    expect(await prompts(await resumeOn(home))).toEqual(['é😀\r\n\u2028', 'b']);
  });

  test.for([
    ['emptied', 'snapshot_truncated', 'cut short', () => ''],
    ['cut in its header', 'snapshot_truncated', 'cut short', (text) => text.slice(0, 20)],
    ['cut in a line', 'snapshot_truncated', 'cut short', (text) => text.slice(0, text.length >> 1)],
    ['cut after a line', 'snapshot_truncated', 'cut short', lines((all) => all.slice(0, -1))],
    ['edited', 'snapshot_edited', 'checksum', (text) => text.replace('Pay 10', 'Pay 99')],
    ['robbed of a line', 'snapshot_edited', 'checksum', lines((all) => all.toSpliced(2, 1))],
    ['left in a merge conflict', 'snapshot_edited', 'line 3', lines((all) => all.toSpliced(2, 0, '<<<<<<< HEAD'))],
    ['added to', 'snapshot_edited', 'follows the checksum', (text) => text + text],
    ["another program's", 'snapshot_foreign', 'does not begin', () => '{"messages":[]}\n'],
    ['not text', 'snapshot_foreign', 'does not begin', () => Buffer.from([0x89, 0x50, 0, 0xff])],
    ["another session's", 'snapshot_foreign', 'another session', async () => (await saved('x')).read()],
    ['from a newer client', 'snapshot_newer', 'version 2', (text) => text.replace('"version":1', '"version":2')],
  ])('%s is refused with %s, and nothing changes', async ([, code, cause, damage]) => {
    const { chat, file, resumeOn, read, checkpointDir } = await saved('Pay 10');
    writeFileSync(file, await damage(read()));
    const before = read();
    const newest = async () => (await away.clients.sessions.listSessions({ pageSize: 1 })).sessions;
    const newestBefore = await newest();
    for (const attempt of [
      () => resumeOn(away),
      () => resumeOn(home),
      () => exportSession(chat.id, file, home.connection),
    ]) {
      expect(await refusal(attempt())).toMatchObject({ code, message: expect.stringContaining(cause) });
    }
    expect([read(), readdirSync(checkpointDir).length, await newest()]).toEqual([before, 1, newestBefore]);
  });
});

test.for(['../out', '..\\out', '/tmp/out', 'a/b', '..', '', 'C:out', 'a\0b', 'a\n'])(
  'the session id %j reaches no file',
  async (id) => {
    const parent = scratchFolder();
    writeFileSync(join(parent, 'out.jsonl'), 'mine');
    const options = { ...home.connection, checkpointDir: join(parent, 'chats') };
    await expect(Session.resume(id, options)).rejects.toMatchObject({ code: 'invalid_session_id' });
    await expect(deleteSession(id, options)).rejects.toMatchObject({ code: 'invalid_session_id' });
    expect(readdirSync(parent)).toEqual(['out.jsonl']);
  },
);
