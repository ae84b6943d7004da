import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Agent, connect, tool } from '#client';
import { AttemptOutcome } from '#proto';
import { ADAPTER_TOKEN, startAdapter } from '../support/adapter-process.js';
import { gate } from '../support/async.js';
import { freshDatabase, hasPostgres } from '../support/databases.js';
import { cli, startServer } from '../support/process.js';
import { type Provider, startProvider } from '../support/provider.js';

const KILLS = Number(process.env.KILLS ?? 50);
const RUNS_PER_KILL = 3;
const TEXT = 'Every word of this reply is paid for exactly once.';
const note = tool({ name: 'note', description: 'Notes', schema: { type: 'object' }, handler: () => 'noted' });

test.skipIf(!hasPostgres)(`${KILLS} kills of the server in mid-generation repeat no provider request`, async () => {
  let generation = gate();
  // The provider refuses the second step unless the first one's signed reasoning comes back unchanged.
  const provider = await startProvider(({ toolResults, body }) =>
    toolResults > 0
      ? { text: 'Done.' }
      : {
          thinking: `About ${JSON.stringify(body.messages[0].content)}`,
          text: TEXT,
          toolCalls: [{ tool: 'note' }],
          hold: generation.opened,
          deltaDelayMs: 5,
        },
  );
  const { agent, clients, crash, restart } = await deploy(provider);

  for (let kill = 1; kill <= KILLS; kill++) {
    generation = gate();
    const runs = Array.from({ length: RUNS_PER_KILL }, (_, index) => watch(agent.stream(`Run ${kill}.${index}`)));
    await Promise.all(runs.map(({ generating }) => generating));
    await crash();
    // Half of the replies finish while no server is up, and half while the next one is looking for them.
    if (kill % 2) generation.open();
    await restart();
    void sleep(1000).then(generation.open);

    for (const { shown, stream } of runs) {
      expect(await shown).toEqual([TEXT, 'Done.']);
      const { timeline } = await clients.agents.getRun({ runId: await stream.runId, timeline: true });
      expect(timeline.filter(({ kind }) => kind.case === 'attempt').map(({ kind }) => kind.value)).toMatchObject([
        { outcome: AttemptOutcome.SUCCEEDED, recovered: true },
        { outcome: AttemptOutcome.SUCCEEDED },
      ]);
    }
    expect(provider.wire.requests).toBe(kill * RUNS_PER_KILL * 2);
  }
});

test.skipIf(!hasPostgres)('an abort after a crash stops the request that the dead server began', async () => {
  const provider = await startProvider(() => ({ text: TEXT, fault: 'stall' }));
  const { agent, clients, crash, restart } = await deploy(provider);
  const { stream, generating } = watch(agent.stream('Hello'));
  await generating;
  await crash();
  await restart();
  const runId = await stream.runId;
  await vi.waitFor(() => clients.agents.abortRun({ runId }), { timeout: 30_000 });
  expect([(await stream).stopReason, await provider.requests[0].closed]).toEqual(['aborted', 'aborted']);
  expect(provider.wire.requests).toBe(1);
});

/** A server on Postgres with a short lease, and `fenceline adapter anthropic` between it and the provider. */
async function deploy(provider: Provider) {
  onTestFinished(provider.close);
  const command = [process.execPath, cli, 'adapter', 'anthropic', '--model', 'claude-sonnet-4-6'];
  const url = await startAdapter(command, provider.env);
  const options = { env: await freshDatabase('postgres'), args: ['--lease-ms', '500'] };
  let server = await startServer(options);
  onTestFinished(() => server.stop());
  const clients = connect(server.connection);
  await clients.host.registerAdapter({ name: 'outliving', url, token: ADAPTER_TOKEN });
  return {
    clients,
    agent: new Agent({ ...server.connection, model: 'outliving', tools: [note] }),
    crash: () => server.stop('SIGKILL'),
    async restart() {
      server = await startServer({ ...options, port: server.port });
    },
  };
}

/** `shown` is each step's text as a user would be left with it. */
function watch(stream) {
  const { open, opened: generating } = gate();
  const shown = (async () => {
    const steps: string[] = [];
    for await (const event of stream) {
      if (event.type === 'step_start') steps[event.step - 1] = '';
      if (event.type !== 'text_delta') continue;
      steps[steps.length - 1] += event.delta;
      open();
    }
    return steps;
  })();
  return { stream, generating, shown };
}
