import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Agent } from '#client';
import { freshDatabase, hasPostgres } from '../support/databases.js';
import { startHost } from '../support/host.js';
import { sql } from '../support/postgres.js';
import { startProvider } from '../support/provider.js';
import { MODEL } from './rig/cluster.js';

const LEASE_MS = 300;

/** A run whose model never answers, and whose first node has just abandoned it. */
async function abandonedRun() {
  const provider = await startProvider(() => ({ fault: 'silence' }));
  onTestFinished(provider.close);
  const storage = await freshDatabase('postgres');
  async function nextNode() {
    const host = await startHost({ storage, env: provider.env, timing: { leaseMs: LEASE_MS, drainMs: 1 } });
    onTestFinished(host.close);
    return host;
  }
  const first = await nextNode();
  const run = new Agent({ ...first.connection, model: MODEL, maxUnknownRetries: 20 }).stream('Go');
  run.detach();
  await provider.received(1);
  await first.close();
  return {
    provider,
    nextNode,
    url: storage.FENCELINE_DATABASE_URL,
    runId: await run.runId,
    sessionId: await run.sessionId,
  };
}

describe.skipIf(!hasPostgres)('takeovers', () => {
  test('the ninth without progress fails the run, and the session takes another turn', async () => {
    const { provider, nextNode, runId, sessionId } = await abandonedRun();
    for (let takeovers = 1; takeovers <= 8; takeovers++) {
      const node = await nextNode();
      await provider.received(takeovers + 1);
      await node.close();
    }
    const agent = new Agent((await nextNode()).connection);
    await expect(agent.watch(runId).result()).rejects.toMatchObject({ code: 'too_many_takeovers' });
    provider.reply({ text: 'Here.' });
    expect((await agent.run('Again', { sessionId })).text).toBe('Here.');
  });

  test('a session in a newer format is left for a newer node', async () => {
    const { provider, nextNode, url, runId } = await abandonedRun();
    await sql(url, 'update fenceline.sessions set format = format + 1');
    const node = await nextNode();
    await expect(node.clients.agents.getRun({ runId })).rejects.toThrow('A newer server wrote the session');
    await sleep(5 * LEASE_MS);
    expect(provider.requests).toHaveLength(1);
    await sql(url, 'update fenceline.sessions set format = format - 1');
    await provider.received(2);
  });
});
