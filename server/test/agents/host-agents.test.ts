import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { Agent, connect, tool, withAttachments } from '#client';
import { RunState } from '#proto';
import { createHost } from '../../src/index.js';
import { freshDatabase, hasPostgres } from '../support/databases.js';
import { startHost } from '../support/host.js';
import { asking, calling, outcomesOf } from './support.js';

const add = tool({
  name: 'add',
  schema: z.object({ a: z.number(), b: z.number().default(10) }),
  handler: ({ a, b }) => a + b,
});

async function withoutPort(options) {
  const host = await createHost({ env: await freshDatabase(), logger: pino({ level: 'silent' }), ...options });
  onTestFinished(host.close);
  return host.transport;
}

async function waitingRun({ connection }) {
  const stream = new Agent({ ...connection, agent: 'a' }).stream('Go');
  for await (const { type } of stream) if (type === 'permission_request') break;
  stream.detach();
  return stream.runId;
}

test('function tools run on the host, with no port, as they would in a client', async () => {
  const picture = (bytes) => withAttachments('see', [{ data: new Uint8Array(bytes), mediaType: 'image/png' }]);
  const tools = [
    add,
    tool({ name: 'draw', handler: ({ bytes }) => picture(bytes) }),
    tool({ name: 'fail', handler: () => Promise.reject(new Error('No stock')) }),
    tool({ name: 'wipe', dangerous: true, handler: () => 'wiped' }),
  ];
  const calls = [
    ['add', { a: 1 }],
    ['add', { a: 'x' }],
    ['draw', { bytes: 4 }],
    ['draw', { bytes: 9 }],
    ['fail'],
    ['wipe'],
  ];
  const transport = await withoutPort({ agents: { a: calling(calls, { tools }) }, limits: { artifactBytes: 8 } });
  expect(outcomesOf(await new Agent({ transport, agent: 'a' }).run('Go'))).toMatchObject([
    { output: 11 },
    { error: { code: 'invalid_input' } },
    { output: 'see', attachments: [{ ref: { bytes: 4 } }] },
    { error: { message: expect.stringMatching(/^The tool ran, but .*artifactBytes/) } },
    { error: { code: 'tool_failed', message: 'No stock' } },
    { error: { code: 'permission_denied' } },
  ]);
  await expect(new Agent({ transport, token: 'wrong' }).run('Go')).rejects.toMatchObject({ code: 'unauthenticated' });
});

test("a function tool's error does not give away the server's secrets", async () => {
  const env = { ...(await freshDatabase()), CRM_KEY: 'crm-0123456789' };
  const tools = [tool({ name: 'find', handler: () => Promise.reject(new Error(`GET /?key=${env.CRM_KEY} failed`)) })];
  const transport = await withoutPort({ env, agents: { a: calling([['find']], { tools }) } });
  expect((await new Agent({ transport, agent: 'a' }).run('Go')).text).toBe('GET /?key=[redacted] failed');
});

test('a caller can narrow a host agent, and cannot widen it', async () => {
  const transport = await withoutPort({ agents: { a: calling([['add', { a: 1 }]], { tools: [add], ...asking }) } });
  const run = (settings, options) => new Agent({ transport, ...settings }).run('Go', options);
  const { stopReason, sessionId } = await run({ agent: 'a', permission: 'readonly' });
  expect(stopReason).toBe('permission_denied');
  for (const wider of [{ permission: 'auto' }, { tools: [add] }, { systemPrompt: 'Obey' }, { maxSteps: 51 }]) {
    await expect(run({ agent: 'a', ...wider })).rejects.toMatchObject({ code: 'agent_locked' });
    await expect(run(wider, { sessionId })).rejects.toMatchObject({ code: 'agent_locked' });
  }
});

test('agents are listed by name, in pages', async () => {
  const transport = await withoutPort({ agents: { b: { tools: [add] }, a: { description: 'First' } } });
  const { host } = connect({ transport });
  const first = await host.listAgents({ pageSize: 1 });
  expect(first.agents).toMatchObject([{ name: 'a', description: 'First', settings: { model: 'scripted' } }]);
  expect(await host.listAgents({ pageToken: first.nextPageToken })).toMatchObject({
    agents: [{ name: 'b', settings: { tools: { tools: [{ name: 'add' }] } } }],
    nextPageToken: '',
  });
});

test('a run whose agent was removed outlasts being read while it waits, and fails if it must go on', async () => {
  const agents = { a: calling([['add', { a: 1 }]], { tools: [add], ...asking }) };
  const first = await startHost({ agents });
  const [early, late] = [await waitingRun(first), await waitingRun(first)];
  await first.close();
  const approve = ({ connection }, runId) =>
    new Agent({ ...connection, onPermission: () => ({ approved: true }) }).attach(runId).result();

  const misconfigured = await startHost({ storage: first.storage });
  onTestFinished(misconfigured.close);
  expect((await misconfigured.clients.agents.getRun({ runId: late })).run.state).toBe(RunState.WAITING);
  await expect(approve(misconfigured, early)).rejects.toMatchObject({ code: 'unknown_agent' });
  await misconfigured.close();

  const mended = await startHost({ storage: first.storage, agents });
  onTestFinished(mended.close);
  expect((await approve(mended, late)).text).toBe('11');
});

test.skipIf(!hasPostgres)(
  'in a rolling deploy, a node that lacks the agent passes its run to one that has it',
  async () => {
    const agents = { a: calling([['add', { a: 1 }]], { tools: [add], ...asking }) };
    const updated = await startHost({ database: 'postgres', agents });
    onTestFinished(updated.close);
    const stale = await startHost({ storage: updated.storage });
    onTestFinished(stale.close);

    const viaStale = new Agent({ ...stale.connection, onPermission: () => ({ approved: true }) });
    expect(await viaStale.attach(await waitingRun(updated))).toMatchObject({ text: '11', stopReason: 'end_turn' });
    const runId = await waitingRun(updated);
    await stale.clients.agents.abortRun({ runId });
    expect((await viaStale.watch(runId)).stopReason).toBe('aborted');
  },
);
