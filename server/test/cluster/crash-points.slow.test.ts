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
    // Alone, a node makes the same commits every time. Each of its successors is a new node that takes over.
    const { nodes, provider } = await startCluster({ route, script, size: 1, leaseMs: 500 });
    const [node] = nodes;
    const tools = [countedTool('charge'), countedTool('refund', { dangerous: true })];
    const settings = { model: MODEL, tools: tools.map(({ tool }) => tool), permission: () => ({ approved: true }) };
    const agent = new Agent({ ...node.connection, ...settings });

    async function runAndCheck(label: string, crash?: Promise<void>) {
      provider.reset();
      for (const { handler } of tools) handler.mockClear();
      const run = record(agent.stream('Settle up'));
      await crash?.then(() => node.stop()).then(node.start);
      expect(afterVoiding(await run.outline()), label).toEqual(EXPECTED);
      for (const { handler } of tools) expect(handler, label).toHaveBeenCalledOnce();
      const history = await historyOf(node.clients(), await run.stream.runId);
      const count = (outcome: string) => history.filter((other) => other === outcome).length;
      expect(count('succeeded'), label).toBe(3);
      expect(count('unknown'), label).toBeLessThanOrEqual(1);
      expect(provider.wire.requests, label).toBeLessThanOrEqual(3 + count('unknown'));
    }

    await runAndCheck('with no crash');
    const { commits } = node.link;
    // The start; a reply, a decision and a result for each tool; and the answer.
    expect(commits).toBe(8);
    for (let commit = 0; commit < commits; commit++) {
      const crash = node.link.breakCommit(moment, commit, () => node.signal('SIGKILL'));
      await runAndCheck(`${moment} commit ${commit + 1}`, crash);
    }
  });
});
