import { create } from '@bufbuild/protobuf';
import { type ExportSessionResponse, type Message, MessageSchema, Role, type Session } from '#proto';
import { contains, equal, like, ok, present } from '../../runner/expect.js';
import { refPart, textPart, unique, uniquePng } from '../../wire/content.js';
import { collect } from '../../wire/inbox.js';
import type { Caller } from '../caller.js';
import { refused } from '../error-codes.js';
import type { ServerCase } from '../rig.js';
import { oneCall, silent } from '../script.js';
import { conversation, textsOf } from './sessions.js';

interface Snapshot {
  readonly session: Session;
  readonly messages: Message[];
}

async function snapshot(
  t: Caller,
  sessionId: string,
  afterIndex = 0,
): Promise<Snapshot & { items: ExportSessionResponse['item'][] }> {
  const items = (await collect(t.sessions.exportSession({ sessionId, afterIndex }))).map(({ item }) => item);
  const [header] = items;
  ok('the first item', header?.case === 'session', 'session', header?.case);
  return {
    items,
    session: header.value,
    messages: items.flatMap((item) => (item.case === 'message' ? [item.value] : [])),
  };
}

const copyOf = ({ session, messages }: Snapshot): Snapshot => ({ session: { ...session, id: unique() }, messages });

export const snapshotCases: ServerCase[] = [
  {
    name: 'export/artifacts-come-before-their-message',
    rule: 'export',
    async run(t) {
      const data = uniquePng();
      const { sessionId } = (await t.run({}, { parts: [refPart(await t.put(data, 'image/png'))] })).ids;
      const { items, messages } = await snapshot(t, sessionId);
      const before = items.slice(
        1,
        items.findIndex((item) => item.case === 'message'),
      );
      const bytes = Buffer.concat(before.flatMap((item) => (item.case === 'artifact' ? [item.value.data] : [])));
      equal('the bytes before the first message', bytes, Buffer.from(data));
      equal('the messages', messages, await t.messages(sessionId));
    },
  },
  {
    name: 'export/only-finished-turns',
    rule: 'export',
    async run(t) {
      const sessionId = await conversation(t, 'a', 'b');
      await t.start(silent, { sessionId }).event('stepStart');
      equal('the messages', textsOf((await snapshot(t, sessionId)).messages), ['a', 'a', 'b', 'b']);
      equal('those after index 2', textsOf((await snapshot(t, sessionId, 2)).messages), ['b', 'b']);
    },
  },
  {
    name: 'import/restores-a-deleted-session',
    rule: 'import',
    async run(t) {
      const prompt = unique();
      const { sessionId } = (await t.run(oneCall(), { prompt })).ids;
      const saved = await snapshot(t, sessionId);
      await t.sessions.deleteSession({ sessionId });
      like('the session', (await t.sessions.importSession(saved)).session, {
        id: sessionId,
        turns: 1,
        activeRunId: '',
      });
      equal('the messages', await t.messages(sessionId), saved.messages);
      contains('the next request', await t.modelSees(sessionId), prompt);
    },
  },
  {
    name: 'import/only-extends',
    rule: 'import',
    async run(t) {
      const { session, messages } = copyOf(await snapshot(t, await conversation(t, 'a', 'b')));
      const [first, second] = [messages.slice(0, 2), messages.slice(2)];
      for (const batch of [first, second, messages, first])
        await t.sessions.importSession({ session, messages: batch });
      equal('the messages', textsOf(await t.messages(session.id)), ['a', 'a', 'b', 'b']);
    },
  },
  {
    name: 'import/diverged-history',
    rule: 'import',
    async run(t) {
      const { session } = await snapshot(t, await conversation(t, 'a'));
      const { messages } = await snapshot(t, await conversation(t, 'x', 'y'));
      await refused(t.sessions.importSession({ session, messages }), 'history_diverged');
      equal('the messages', textsOf(await t.messages(session.id)), ['a', 'a']);
    },
  },
  {
    name: 'import/an-open-tool-call',
    rule: 'import',
    async run(t) {
      const { session, messages } = copyOf(await snapshot(t, (await t.run(oneCall())).ids.sessionId));
      await refused(t.sessions.importSession({ session, messages: messages.slice(0, 2) }), 'invalid_history');
      await refused(t.getSession(session.id), 'session_not_found');
    },
  },
  {
    name: 'import/missing-artifact',
    rule: 'import',
    async run(t) {
      const ref = await t.put(uniquePng(), 'image/png');
      const { sessionId } = (await t.run({}, { parts: [refPart(ref)] })).ids;
      const saved = await snapshot(t, sessionId);
      await t.sessions.deleteSession({ sessionId });
      await refused(t.sessions.importSession(saved), 'artifact_not_found');
    },
  },
  {
    name: 'import/into-a-busy-session',
    rule: 'import',
    async run(t) {
      const session = await t.createSession(silent);
      await t.start({}, { sessionId: session.id }).event('stepStart');
      const next = (await t.messages(session.id)).length + 1;
      const message = (offset: number, role: Role): Message =>
        create(MessageSchema, { index: next + offset, turn: 2, role, parts: [textPart('Imported.')] });
      const messages = [message(0, Role.USER), message(1, Role.ASSISTANT)];
      present('run_id', (await refused(t.sessions.importSession({ session, messages }), 'session_busy')).runId);
    },
  },
];
