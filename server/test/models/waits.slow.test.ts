import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { WaitReason } from '#proto';
import { startHost } from '../support/host.js';
import { sharedProvider } from './harness.js';
import { runsOn } from './runs.js';

const provider = await sharedProvider();
let main = await startHost({ env: provider.env });
afterAll(() => main.close());
const { agentWith, turn } = runsOn(() => main);

/** Stops the host, and starts another on its database. */
async function restart(timing = {}) {
  await main.close();
  main = await startHost({ env: provider.env, storage: main.storage, timing });
}

it('keeps a retry wait through a restart', async () => {
  provider.reply({ error: 'rate_limited', retryAfterMs: 600_000 });
  const stream = agentWith().stream('Hi');
  const runId = await stream.runId;
  const waiting = async () => (await main.clients.agents.getRun({ runId })).run?.waiting;
  await expect.poll(waiting, { timeout: 30_000 }).toMatchObject({ reason: WaitReason.RETRY });
  const before = await waiting();
  stream.detach();
  await restart();
  expect(await waiting()).toEqual(before);
  await main.clients.agents.abortRun({ runId });
  expect((await agentWith().watch(runId)).stopReason).toBe('aborted');
  expect(provider.wire.requests).toBe(1);
});

describe('with short deadlines', () => {
  beforeAll(() => restart({ firstContentMs: 3000, idleMs: 1000 }));

  it.each([
    ['silence', 'no content'],
    ['stall', 'went silent'],
  ] as const)('%s closes the connection, and the outcome is unknown', async (fault, message) => {
    provider.reply({ text: 'Some words', fault });
    const { summary, attempts } = await turn({ maxUnknownRetries: 0 });
    expect([summary, attempts[0].message]).toEqual([['UNKNOWN billed'], expect.stringContaining(message)]);
    expect(await provider.requests[0].closed).toBe('aborted');
  });

  it('tool input that keeps arriving is no silence', async () => {
    provider.reply({ toolCalls: Array(5).fill({ tool: 'lookup' }), toolDelayMs: 300 });
    const { summary } = await turn({ model: 'openai/llama', maxSteps: 1, maxUnknownRetries: 0 });
    expect(summary).toEqual(['SUCCEEDED billed']);
  });
});
