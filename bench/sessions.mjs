// Compares a long session with a short one, in one run. Build first. It uses FENCELINE_DATABASE_URL, which
// should name a scratch database, or else an embedded one.
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { pino } from 'pino';
import { connect, createSession, exportSession, importSession, Session } from '../dist/client-ts/src/node.js';
import { createHost, scripted } from '../dist/server/src/index.js';

const { values: flags } = parseArgs({
  options: { turns: { type: 'string', default: '10000' }, samples: { type: 'string', default: '41' } },
});
const sizes = [100, Number(flags.turns)];
const folder = mkdtempSync(join(tmpdir(), 'fenceline-bench-'));
const host = await createHost({
  home: folder,
  logger: pino({ level: 'warn' }),
  models: { small: scripted({ maxInputTokens: 4000 }) },
  env: { FENCELINE_DATABASE_URL: process.env.FENCELINE_DATABASE_URL },
});
const server = { url: await host.listen({ port: 0 }), token: host.token };
const { sessions, artifacts } = connect(server);
const prompt = 'A prompt of an ordinary length, which the model echoes. '.repeat(2);

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const row = (...cells) => console.log(`| ${cells.join(' | ')} |`);
const table = (...cells) => console.log(`\n| ${cells.join(' | ')} |\n${'|---'.repeat(cells.length)}|`);

/** Alternates between two subjects, so that a noisy machine slows both. `prepare` is not timed. */
const comparer =
  (pair, defaultSamples) =>
  async (name, work, { prepare = (subject) => subject, samples = defaultSamples } = {}) => {
    const times = [[], []];
    for (let sample = 0; sample < samples; sample++) {
      for (const [i, subject] of pair.entries()) {
        const prepared = await prepare(subject);
        times[i].push(await timed(() => work(subject, prepared)));
      }
    }
    const [first, second] = times.map(median);
    row(name, first.toFixed(2), second.toFixed(2), (second / first).toFixed(2));
  };

async function grow(turns) {
  const chat = await createSession({ ...server, model: 'small' });
  for (let turn = 0; turn < turns; turn++) await chat.send(prompt);
  return { chat, turns, sessionId: chat.id };
}

async function longAgainstShort() {
  const pair = [await grow(sizes[0]), await grow(sizes[1])];
  const compare = comparer(pair, Number(flags.samples));
  const page = ({ sessionId }, fields) => sessions.listMessages({ sessionId, ...fields });
  // A load costs what has happened since the last compaction, so each sample forks at another turn.
  const fork = ({ chat, turns }) => chat.fork({ turn: turns - Math.floor(Math.random() * 50) });
  table('Median ms', ...sizes.map((size) => `${size} turns`), 'Ratio');
  await compare('The oldest 50 messages', (subject) => page(subject));
  await compare('The newest 50 messages', (subject) => page(subject, { newestFirst: true }));
  await compare('The messages of the middle turn', (subject) => page(subject, { turn: subject.turns >> 1 }));
  await compare('A fork', fork);
  await compare('A turn that must load the session', (_, unloaded) => unloaded.send(prompt), { prepare: fork });
  await compare('A turn', ({ chat }) => chat.send(prompt));

  const once = { samples: 1 };
  const fileOf = ({ sessionId }) => join(folder, `${sessionId}.jsonl`);
  const resume = async (subject) => {
    subject.chat = await Session.resume(subject.sessionId, { ...server, checkpointDir: folder });
  };
  const prepare = ({ sessionId }) => sessions.deleteSession({ sessionId });
  await compare('A whole export', (subject) => exportSession(subject.sessionId, fileOf(subject), server), once);
  await compare('A resume, which checks the snapshot', resume, once);
  await compare('A turn and its snapshot', ({ chat }) => chat.send(prompt));
  await compare('A whole import', (subject) => importSession(fileOf(subject), server), { ...once, prepare });
  const [small, large] = pair.map((subject) => statSync(fileOf(subject)).size / 1000);
  row('Snapshot size, kB', small.toFixed(0), large.toFixed(0), (large / small).toFixed(2));
}

async function largeAgainstSmall() {
  const compare = comparer([{ bytes: 3e6 }, { bytes: 30e6 }], 3);
  const file = ({ bytes }) => ({ data: randomBytes(bytes), mediaType: 'application/pdf' });
  const put = async (subject, request) => Object.assign(subject, await artifacts.putArtifact(request));
  const read = async ({ ref }) => {
    for await (const _ of artifacts.readArtifact({ ref }));
  };
  const prepare = async (subject) => {
    subject.chat = await createSession({ ...server, model: 'small', checkpointDir: folder });
  };
  table('Median ms', '3 MB artifact', '30 MB artifact', 'Ratio');
  await compare('A put', put, { prepare: file });
  await compare('A read', read);
  await compare('A turn that attaches it, and its snapshot', ({ chat, ref }) => chat.send([prompt, { ref }]), {
    prepare,
  });
  await compare('A later turn and its snapshot', ({ chat }) => chat.send(prompt));
}

try {
  await longAgainstShort();
  await largeAgainstSmall();
} finally {
  await host.close();
  rmSync(folder, { recursive: true, force: true });
}
