// A user's process: it runs the jobs that its parent sends, through the built client. Whatever it
// sees or does goes into a journal first, with a plain write, so that kill -9 loses none of it.
import { randomUUID } from 'node:crypto';
import { openSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';

const { client, journal, connections, patient } = JSON.parse(process.argv[2]);
const { Agent, tool } = await import(pathToFileURL(client).href);
const file = openSync(journal, 'a');
const note = (entry) => writeSync(file, `${JSON.stringify(entry)}\n`);

function agentFor({ id: job, model, agent, node, otherNode, exchange, toolMs }) {
  const journalled = (name, traits) =>
    tool({
      name,
      description: name,
      schema: { type: 'object' },
      ...traits,
      async handler(_, { callId, idempotencyKey }) {
        const output = randomUUID();
        note({ type: 'tool', job, tool: name, callId, idempotencyKey, output });
        await sleep(toolMs);
        return output;
      },
    });
  const tools = [
    journalled('look', { readOnly: true }),
    journalled('charge'),
    journalled('refund', { dangerous: true }),
  ];
  return new Agent({
    ...connections[node],
    exchange,
    ...(agent ? { agent } : { ...patient, model, tools }),
    onPermission({ dangerous }, { runId, callId }) {
      if (!dangerous) return { approved: true };
      void persist(job, async () => {
        await new Agent(connections[otherNode]).decide(runId, callId, { approved: true });
        note({ type: 'approved', job, callId });
      });
      return { defer: true };
    },
  });
}

/** A client that has never reached a server gives up quickly, by design. */
async function persist(job, work) {
  for (;;) {
    try {
      return await work();
    } catch ({ code, message }) {
      // An abort can close the call first.
      if (code === 'call_not_pending') return;
      if (code !== 'unreachable') return void note({ type: 'refused', job, code, message });
      await sleep(200);
    }
  }
}

async function follow(job, stream, abortAfter) {
  const follower = randomUUID();
  let seen = 0;
  for await (const event of stream) {
    note({ type: 'event', job, follower, event });
    if (++seen === abortAfter) stream.abort();
  }
}

process.on('disconnect', () => process.exit());
process.on('message', async (job) => {
  const { id, prompt, sessionId, abortAfter } = job;
  const agent = agentFor(job);
  await persist(id, async () => {
    const stream = job.runId ? agent.attach(job.runId) : agent.stream(prompt, { requestId: id, sessionId });
    const runId = await stream.runId;
    process.send({ id, runId, sessionId: await stream.sessionId });
    const watch = () => follow(id, new Agent(connections[job.otherNode]).watch(runId));
    await Promise.all([follow(id, stream, abortAfter), job.watched && persist(id, watch)]);
  });
  process.send({ id, finished: true });
});
process.send({});
