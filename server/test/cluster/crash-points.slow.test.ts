import { describe, expect, test } from 'vitest';
import { Agent } from '#client';
import { MODEL, routes, startCluster } from './rig/cluster.js';
import { calling, countedTool, historyOf, record, steps } from './rig/runs.js';

const script = steps(calling('charge'), calling('refund'), { text: 'All square.' });
const EXPECTED = [
  ...['step 1', 'I will charge.', 'tool_call', 'permission_request', 'tool_result'],
  ...['step 2', 'I will refund.', 'tool_call', 'permission_request', 'tool_result'],
  ...['step 3', 'All square.', 'done end_turn'],
];

/** What a reader is left with, once a repeated step_start has voided what came after the one before. */
function afterVoiding(outline: string[]) {
  const kept: string[] = [];
  for (const line of outline.map((text) => text.replace(/^(step \d+)\.\d+$/, '$1'))) {
    if (line.startsWith('step ') && kept.includes(line)) kept.length = kept.indexOf(line);
    kept.push(line);
  }
  return kept;
}

describe.for(routes)('a run with tools and approvals, $route', ({ route, missing }) => {
  test.skipIf(missing).for(['before', 'after'] as const)('survives kill -9 %s each commit', async (moment) => {
    const { nodes, provider } = await startCluster({ route, script, leaseMs: 600 });
    const [victim, survivor] = nodes;

    async function runAndCheck(label: string) {
      provider.reset();
      // Brings the caller back from the survivor.
      victim.balancer.cut();
      const tools = [countedTool('charge'), countedTool('refund', { dangerous: true })];
      const settings = { model: MODEL, tools: tools.map(({ tool }) => tool), permission: () => ({ approved: true }) };
      const run = record(new Agent({ ...victim.connection, ...settings }).stream('Settle up'));
      expect(afterVoiding(await run.outline()), label).toEqual(EXPECTED);
      for (const { handler } of tools) expect(handler, label).toHaveBeenCalledOnce();
      const history = await historyOf(survivor.clients(), await run.stream.runId);
      const count = (outcome: string) => history.filter((other) => other === outcome).length;
      expect(count('succeeded'), label).toBe(3);
      expect(provider.wire.requests, label).toBeLessThanOrEqual(3 + count('unknown'));
    }

    await runAndCheck('with no crash');
    const { commits } = victim.link;
    // The start, and a reply, a decision and a result for each tool, and the answer.
    expect(commits).toBe(8);
    for (let commit = 0; commit < commits; commit++) {
      const broken = victim.link.breakCommit(moment, commit, () => victim.signal('SIGKILL'));
      await Promise.all([runAndCheck(`${moment} commit ${commit + 1}`), broken.then(() => victim.stop())]);
      await victim.start();
    }
  });
});
