// Compares a long session with a short one, and a run's late steps with its early ones. See docs/performance.md.
import { mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { pino } from 'pino';
import { tsImport } from 'tsx/esm/api';
import {
  Agent,
  connect,
  createSession,
  exportSession,
  importSession,
  Session,
  tool,
} from '../dist/client-ts/src/node.js';
import { createHost, scripted } from '../dist/server/src/index.js';
import { median } from './harness/report.mjs';

const { startPostgres } = await tsImport('../server/test/support/postgres.ts', import.meta.url);
const { values: flags } = parseArgs({
  options: { turns: { type: 'string', default: '10000' }, samples: { type: 'string', default: '41' } },
});
const sizes = [100, Number(flags.turns)];
const STEPS = 2000;
const folder = mkdtempSync(join(tmpdir(), 'fenceline-bench-'));
const postgres = await startPostgres(['shared_buffers=512MB', 'max_wal_size=4GB']);
const host = await createHost({
  logger: pino({ level: 'warn' }),
  models: {
    small: scripted({ maxInputTokens: 4000 }),
    looping: scripted({ script: Array(STEPS).fill({ toolCalls: [{ tool: 'note' }] }) }),
  },
  env: { FENCELINE_DATABASE_URL: postgres.url },
});
const server = { url: await host.listen({ port: 0 }), token: host.token };
const { sessions } = connect(server);
const prompt = 'A prompt of an ordinary length, which the model echoes. '.repeat(2);

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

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

/** With a model that reads no request, what grows with a run can only be the server's own work. */
async function lateAgainstEarly() {
  const stamps = [];
  const note = tool({ name: 'note', handler: () => stamps.push(performance.now()) && prompt.repeat(9) });
  const agent = new Agent({ ...server, model: 'looping', tools: [note], maxSteps: STEPS });
  // The first run warms the compiler.
  await agent.run(prompt);
  stamps.length = 0;
  await agent.run(prompt);
  const gaps = stamps.slice(1).map((time, i) => time - stamps[i]);
  const [early, late] = [gaps.slice(0, 200), gaps.slice(-200)].map(median);
  table('Median ms', 'The first 200', `The last 200 of ${STEPS}`, 'Ratio');
  row('A step', early.toFixed(2), late.toFixed(2), (late / early).toFixed(2));
}

try {
  await longAgainstShort();
  await lateAgainstEarly();
} finally {
  await host.close();
  await postgres.remove();
  rmSync(folder, { recursive: true, force: true });
}
