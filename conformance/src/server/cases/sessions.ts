import { type Message, Role } from '#proto';
import { contains, equal, lacks, like, present } from '../../runner/expect.js';
import { refPart, textOf, textPart, unique, uniquePng } from '../../wire/content.js';
import { collect } from '../../wire/inbox.js';
import { allPages, type Caller } from '../caller.js';
import { refused } from '../error-codes.js';
import type { ServerCase } from '../rig.js';
import { calls, oneCall, silent, toWire } from '../script.js';

export const textsOf = (messages: readonly Message[]): string[] => messages.map(({ parts }) => textOf(parts));

/** Makes a session in which the model has echoed each prompt. */
export async function conversation(t: Caller, ...prompts: string[]): Promise<string> {
  const { id: sessionId } = await t.createSession();
  for (const prompt of prompts) await t.run({}, { sessionId, prompt });
  return sessionId;
}

async function fork(t: Caller, fields: { sessionId: string; turn?: number; requestId?: string }): Promise<string> {
  return present('the fork', (await t.sessions.forkSession({ ...fields, metadata: t.label })).session).id;
}

export const sessionCases: ServerCase[] = [
  {
    name: 'session/create-and-get',
    rule: 'sessions',
    async run(t) {
      const { id, createdAt } = await t.createSession({ systemPrompt: 'Be brief.', maxSteps: 7 });
      const session = await t.getSession(id);
      like('the session', session, {
        id,
        createdAt: present('created_at', createdAt),
        metadata: t.label,
        turns: 0,
        activeRunId: '',
      });
      like('its settings', session.settings, { model: 'scripted', systemPrompt: 'Be brief.', maxSteps: 7 });
      equal('its messages', await t.messages(id), []);
    },
  },
  {
    name: 'session/create-is-safe-to-retry',
    rule: 'request-ids',
    async run(t) {
      const requestId = unique();
      const [first, second] = await Promise.all([t.createSession({}, requestId), t.createSession({}, requestId)]);
      equal('the second session', second.id, first.id);
    },
  },
  {
    name: 'session/turns-carry-the-history',
    rule: 'sessions',
    async run(t) {
      const prompt = unique();
      const sessionId = await conversation(t, prompt);
      contains('the next request', await t.modelSees(sessionId), prompt);
      lacks("another session's request", await t.modelSees(await conversation(t)), prompt);
      like('the session', await t.getSession(sessionId), { turns: 2, activeRunId: '' });
    },
  },
  {
    name: 'session/settings-left-out-are-kept',
    rule: 'settings-persist',
    async run(t) {
      const { sessionId } = (await t.run({ ...oneCall(), systemPrompt: 'Kept.' })).ids;
      equal('dispatches on the next turn', (await t.run({ maxSteps: 9 }, { sessionId })).dispatches.length, 1);
      like('the settings', (await t.getSession(sessionId)).settings, { systemPrompt: 'Kept.', maxSteps: 9 });
    },
  },
  {
    name: 'session/an-empty-tool-set-removes-tools',
    rule: 'settings-persist',
    async run(t) {
      const { sessionId } = (await t.run(oneCall())).ids;
      like('tool_error', (await (await t.run({ tools: [] }, { sessionId })).event('toolError')).error, {
        code: 'unknown_tool',
      });
    },
  },
  {
    name: 'session/list-by-labels',
    rule: 'paging',
    async run(t) {
      const metadata = { ...t.label, colour: 'red' };
      const made: string[] = [];
      while (made.length < 3) {
        made.unshift(
          present('the session', (await t.sessions.createSession({ settings: toWire({}), metadata })).session).id,
        );
      }
      await t.createSession();
      const first = await t.sessions.listSessions({ metadata, pageSize: 500 });
      equal(
        'the sessions',
        first.sessions.map(({ id }) => id),
        made,
      );
      const pages = await allPages((pageToken) => t.sessions.listSessions({ metadata, pageSize: 2, pageToken }));
      equal(
        'the sessions, in pages',
        pages.flatMap(({ sessions }) => sessions.map(({ id }) => id)),
        made,
      );
    },
  },
  {
    name: 'messages/shape',
    rule: 'history',
    async run(t) {
      const script = [{ text: 'Looking.', ...calls('act') }, { text: 'Found.' }];
      const run = await t.run({ ...oneCall(), script }, { prompt: 'Find it.', parts: [textPart('Please.')] });
      const messages = await t.messages(run.ids.sessionId);
      equal(
        'the messages',
        messages.map(({ index, turn, role, parts }) =>
          [index, turn, Role[role], ...parts.map(({ kind }) => kind.case)].join(' '),
        ),
        ['1 1 USER text text', '2 1 ASSISTANT text toolCall', '3 1 TOOL toolResult', '4 1 ASSISTANT text'],
      );
      equal('their texts', textsOf(messages), ['Find it.Please.', 'Looking.', '', 'Found.']);
    },
  },
  {
    name: 'messages/pages-and-filters',
    rule: 'history',
    async run(t) {
      const sessionId = await conversation(t, 'a', 'b', 'c');
      const indexes = async (fields: object): Promise<number[]> =>
        (await t.messages(sessionId, fields)).map(({ index }) => index);
      equal('oldest first', await indexes({ pageSize: 4 }), [1, 2, 3, 4, 5, 6]);
      equal('newest first', await indexes({ pageSize: 4, newestFirst: true }), [6, 5, 4, 3, 2, 1]);
      equal('turn 2', await indexes({ pageSize: 1, turn: 2 }), [3, 4]);
    },
  },
  {
    name: 'not-found/session',
    rule: 'errors',
    async run(t) {
      const sessionId = unique();
      await refused(t.getSession(sessionId), 'session_not_found');
      await refused(t.messages(sessionId), 'session_not_found');
      await refused(fork(t, { sessionId }), 'session_not_found');
      await refused(collect(t.sessions.exportSession({ sessionId })), 'session_not_found');
    },
  },
  {
    name: 'fork/at-a-turn',
    rule: 'forks',
    async run(t) {
      const sessionId = await conversation(t, 'a', 'b');
      const forked = await fork(t, { sessionId, turn: 1 });
      like('its first run', (await t.run({}, { sessionId: forked, prompt: 'c' })).ids, { turn: 2 });
      equal('the fork', textsOf(await t.messages(forked)), ['a', 'a', 'c', 'c']);
      equal('the source', textsOf(await t.messages(sessionId)), ['a', 'a', 'b', 'b']);
    },
  },
  {
    name: 'fork/only-finished-turns',
    rule: 'forks',
    async run(t) {
      const sessionId = await conversation(t, 'a');
      await t.start(silent, { sessionId }).accepted();
      await refused(fork(t, { sessionId, turn: 2 }), 'turn_not_finished');
      equal('a fork of the last finished turn', textsOf(await t.messages(await fork(t, { sessionId }))), ['a', 'a']);
    },
  },
  {
    name: 'fork/is-safe-to-retry',
    rule: 'request-ids',
    async run(t) {
      const request = { sessionId: await conversation(t, 'a'), requestId: unique() };
      equal('the second fork', await fork(t, request), await fork(t, request));
    },
  },
  {
    name: 'delete/removes-runs-and-artifacts',
    rule: 'deletion',
    async run(t) {
      const ref = await t.put(uniquePng(), 'image/png');
      const { sessionId, runId } = (await t.run({}, { parts: [refPart(ref)] })).ids;
      await t.sessions.deleteSession({ sessionId });
      await refused(t.getSession(sessionId), 'session_not_found');
      await refused(t.getRun(runId), 'run_not_found');
      await refused(t.read(ref), 'artifact_not_found');
      await t.sessions.deleteSession({ sessionId });
    },
  },
  {
    name: 'delete/stops-a-run',
    rule: 'deletion',
    async run(t) {
      const stream = t.start(silent);
      await stream.event('stepStart');
      await t.sessions.deleteSession({ sessionId: stream.ids.sessionId });
      await stream.settled();
      await refused(t.getRun(stream.ids.runId), 'run_not_found');
    },
  },
  {
    name: 'delete/leaves-forks-whole',
    rule: 'deletion',
    async run(t) {
      const [prompt, data] = [unique(), uniquePng()];
      const ref = await t.put(data, 'image/png');
      const { sessionId } = (await t.run({}, { prompt, parts: [refPart(ref)] })).ids;
      const forked = await fork(t, { sessionId });
      await t.sessions.deleteSession({ sessionId });
      contains("the fork's next request", await t.modelSees(forked), prompt);
      equal('the attachment', await t.read(ref), Buffer.from(data));
    },
  },
];
