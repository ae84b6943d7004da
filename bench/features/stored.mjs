// Features that read, copy or remove what is stored.
import assert from 'node:assert/strict';
import { randomBytes, randomUUID } from 'node:crypto';
import pMap from 'p-map';
import * as client from '../../dist/client-ts/src/node.js';
import { prose } from './prose.mjs';
import { runOnWire, stepsOf } from './runs.mjs';

async function gather(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

async function everyPage(list, request) {
  let pageToken = '';
  do ({ nextPageToken: pageToken } = await list({ ...request, pageToken }));
  while (pageToken);
}

const repeat = (count, work) => pMap(Array(count).keys(), work, { concurrency: 32 });

async function conversation(turns, { server, sessions, newFile }) {
  const chat = await client.createSession({ ...server, model: 'scripted' });
  for (let turn = 0; turn < turns; turn++) await chat.send(prose(1000));
  const [sessionId, file] = [chat.id, newFile('jsonl')];
  await client.exportSession(sessionId, file, server);
  const [{ item }, ...rest] = await gather(sessions.exportSession({ sessionId }));
  return { chat, sessionId, file, session: item.value, messages: rest.map(({ item }) => item.value) };
}

const ofTurns = { size: 100, setUp: conversation };
const ofSteps = { size: 100, setUp: (steps, wire) => runOnWire(wire, stepsOf(steps)) };
const file = (mB) => ({ data: randomBytes(mB * 1e6), mediaType: 'application/pdf' });

export const stored = [
  {
    name: 'Replaying a run, in steps',
    ...ofSteps,
    wire: ({ agents }, runId) => gather(agents.watchRun({ runId })),
    client: ({ server }, runId) => new client.Agent(server).watch(runId).result(),
    cli: ({ cli }, runId) => cli(['runs', 'watch', runId]),
  },
  {
    name: 'Its timeline, in steps',
    ...ofSteps,
    wire: ({ agents }, runId) => everyPage(agents.getRun, { runId, timeline: true }),
  },
  {
    name: 'All messages, in turns',
    ...ofTurns,
    wire: ({ sessions }, { sessionId }) => everyPage(sessions.listMessages, { sessionId }),
    client: (_, { chat }) => chat.messages(),
    cli: ({ cli }, { sessionId }) => cli(['sessions', 'show', sessionId]),
  },
  {
    name: 'A fork, in turns',
    ...ofTurns,
    wire: ({ sessions }, { sessionId }) => sessions.forkSession({ sessionId }),
    client: (_, { chat }) => chat.fork(),
    cli: ({ cli }, { sessionId }) => cli(['sessions', 'fork', sessionId]),
  },
  {
    name: 'An export, in turns',
    ...ofTurns,
    wire: ({ sessions }, { sessionId }) => gather(sessions.exportSession({ sessionId })),
    client: ({ server, newFile }, { sessionId }) => client.exportSession(sessionId, newFile('jsonl'), server),
    cli: ({ cli, newFile }, { sessionId }) => cli(['sessions', 'export', sessionId, newFile('jsonl')]),
  },
  {
    name: 'An import, in turns',
    ...ofTurns,
    prepare: (subject, { sessions }) => sessions.deleteSession({ sessionId: subject.sessionId }).then(() => subject),
    wire: ({ sessions }, { session, messages }) => sessions.importSession({ session, messages }),
    client: ({ server }, { file }) => client.importSession(file, server),
    cli: ({ cli }, { file }) => cli(['sessions', 'import', file]),
  },
  {
    name: 'A deletion, in turns',
    ...ofTurns,
    prepare: ({ file }, { server }) => client.importSession(file, server),
    wire: ({ sessions }, { id }) => sessions.deleteSession({ sessionId: id }),
    client: ({ server }, { id }) => client.deleteSession(id, server),
    cli: ({ cli }, { id }) => cli(['sessions', 'delete', id]),
  },
  {
    name: 'All sessions with a label',
    size: 500,
    async setUp(count, { sessions }) {
      const metadata = { team: randomUUID() };
      await repeat(count, () => sessions.createSession({ agent: 'echo', metadata }));
      return { count, metadata };
    },
    wire: ({ sessions }, { metadata }) => everyPage(sessions.listSessions, { metadata }),
    client: async ({ server }, { count, metadata }) =>
      assert.equal((await gather(client.listSessions({ ...server, metadata }))).length, count),
    cli: ({ cli }, { count, metadata }) =>
      cli(['sessions', 'list', '--label', `team=${metadata.team}`, '--limit', `${count}`]),
  },
  {
    name: "All of a session's runs",
    ...ofTurns,
    wire: ({ agents }, { sessionId }) => everyPage(agents.listRuns, { sessionId }),
    cli: ({ cli }, { sessionId }) => cli(['runs', 'list', '--session', sessionId, '--limit', '1000']),
  },
  {
    name: 'All schedules',
    size: 100,
    setUp: (count, { schedules }) =>
      repeat(count, (i) => {
        const when = { cron: `${i % 60} ${i % 24} * * 1-5`, timezone: 'Europe/Berlin' };
        return schedules.putSchedule({ schedule: { name: `s${i}`, agent: 'echo', input: prose(200), ...when } });
      }),
    wire: ({ schedules }) => everyPage(schedules.listSchedules),
    cli: ({ cli }) => cli(['schedules', 'list', '--limit', '1000']),
  },
  {
    name: 'Putting an artifact, in MB',
    size: 3,
    setUp: (mB) => mB,
    prepare: file,
    wire: ({ artifacts }, request) => artifacts.putArtifact(request),
  },
  {
    name: 'Reading an artifact, in MB',
    size: 3,
    setUp: (mB, { artifacts }) => artifacts.putArtifact(file(mB)),
    wire: ({ artifacts }, { ref }) => gather(artifacts.readArtifact({ ref })),
  },
];
