// Mixed load on a real server. For the long form: FENCELINE_SOAK_SECONDS=600 npm run test:slow -- soak
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { Agent, connect, createSession } from '#client';
import { freshDatabase } from '../support/databases.js';
import { startServer } from '../support/process.js';
import { metric, mint } from './support.js';

const seconds = Number(process.env.FENCELINE_SOAK_SECONDS ?? 20);
const WORKERS = 12;
const SAMPLES = 40;
const MiB = 1024 * 1024;

const script = [{ text: 'One two three. ', toolCalls: [{ tool: 'add', input: { a: 1 } }] }, { text: 'Four five.' }];
const schema = { type: 'object', properties: { a: { type: 'number' } } };
const settings = { model: 'scripted', params: { script }, tools: [{ name: 'add', schema, handler: () => 2 }] };

function jobsOn(server) {
  const options = (exchange) => ({ ...server.connection, ...settings, exchange });
  const slow = (exchange) => new Agent({ ...options(exchange), params: { script: [{ delayMs: 50, text: 'Late' }] } });
  return [true, false].flatMap((exchange) => [
    () => new Agent(options(exchange)).run('Go'),
    async () => {
      const chat = await createSession(options(exchange));
      for (const prompt of ['First', 'Second']) await chat.send(prompt);
      await chat.delete();
    },
    async () => {
      const stream = slow(exchange).stream('Stop');
      await stream.runId;
      stream.abort();
      await stream;
    },
    async () => {
      const stream = slow(exchange).stream('Leave');
      const runId = await stream.runId;
      stream.detach();
      await slow(exchange).attach(runId);
    },
    async () => {
      const { id, token } = await mint(server);
      await new Agent({ ...options(false), token }).run('Go');
      await mint(server, { tenant: 'no good' }).catch(() => {});
      await connect(server.connection).host.revokeToken({ id });
    },
  ]);
}

test(`memory and file descriptors stay flat for ${seconds} s`, { timeout: (seconds + 120) * 1000 }, async () => {
  // A leak cannot hide in a heap this small as garbage that has yet to be collected.
  const env = { ...(await freshDatabase('postgres')), NODE_OPTIONS: '--max-old-space-size=128' };
  const server = await startServer({ env: { ...env, FENCELINE_LOG_LEVEL: 'warn' } });
  onTestFinished(() => server.stop());
  const jobs = jobsOn(server);
  let [done, stopping] = [0, false];
  const working = Promise.all(
    Array.from({ length: WORKERS }, async (_, first) => {
      for (let i = first; !stopping; i++, done++) await jobs[i % jobs.length]();
    }),
  );

  const samples = [];
  for (let i = 0; i < SAMPLES; i++) {
    await Promise.race([sleep((seconds * 1000) / SAMPLES), working]);
    samples.push({
      heapMiB: (await metric(server, 'nodejs_heap_size_used_bytes')) / MiB,
      residentMiB: (await metric(server, 'process_resident_memory_bytes')) / MiB,
      descriptors: await metric(server, 'process_open_fds'),
      jobs: done,
    });
  }
  stopping = true;
  await working;

  // The least of each quarter is the closest to what survives a collection. The first is warm-up.
  const quarters = [0, 1, 2, 3].map((n) => {
    const part = samples.slice((n * SAMPLES) / 4, ((n + 1) * SAMPLES) / 4);
    return Object.fromEntries(
      Object.keys(part[0]).map((key) => [key, Math.round(Math.min(...part.map((one) => one[key])))]),
    );
  });
  console.info(`${done} jobs. The least of each quarter:\n${quarters.map((row) => JSON.stringify(row)).join('\n')}`);
  const [, early, , late] = quarters;
  expect(late.jobs).toBeGreaterThan(early.jobs);
  expect(late.heapMiB - early.heapMiB).toBeLessThan(20);
  expect(late.residentMiB - early.residentMiB).toBeLessThan(60);
  expect(late.descriptors - early.descriptors).toBeLessThan(2 * WORKERS);
  expect(await metric(server, 'fenceline_runs')).toBe(0);
  expect(server.output()).not.toContain('"level":"error"');
});
