import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { describe, expect, onTestFinished, test } from 'vitest';
import { SessionService } from '#proto';
import { databases } from '../../server/test/support/databases.js';
import { reservePort } from '../../server/test/support/ports.js';
import { cli } from '../../server/test/support/process.js';
import { AGENT, deploy, everything } from './support/deployment.js';
import { built, passes } from './support/run.js';

describe.for(databases)('one node on $database', ({ database, missing }) => {
  test.skipIf(missing)('passes with an ordinary token, then with all that can be given', async () => {
    const deployment = await deploy({ database });
    const ordinary = await passes(['server', deployment.url], { FENCELINE_TOKEN: deployment.ordinaryToken });
    expect(ordinary).toContain('SKIPPED Needs an admin token');
    const full = await passes(['server', deployment.url, '--agent', AGENT], everything(deployment));
    expect(full.match(/^SKIPPED.*/gm)).toEqual([expect.stringContaining('--node')]);
    expect(deployment.loggedErrors()).toEqual([]);
  });
});

test('Ctrl-C deletes what the run had made', async () => {
  const { url, token, client } = await deploy();
  const sessions = async () => (await client(SessionService).listSessions({})).sessions;
  const runner = spawn(process.execPath, [built('conformance/src/main.js'), 'server', url], {
    env: { FENCELINE_TOKEN: token },
    stdio: 'ignore',
  });
  const exited = once(runner, 'exit');
  await expect.poll(sessions, { timeout: 60_000 }).not.toEqual([]);
  runner.kill('SIGINT');
  expect(await exited).toEqual([1, null]);
  expect(await sessions()).toEqual([]);
});

test.for([
  ['anthropic', 'claude-sonnet-4-6', []],
  ['openai', 'gpt-6-sol', ['The openai-responses dialect never pauses.']],
  ['openai', 'llama', ['The openai-chat dialect never pauses.', 'The openai-chat dialect has no opaque blocks.']],
])('fenceline adapter %s --model %s passes', async ([provider, model, skips]) => {
  const [port, runnerPort] = [await reservePort(), await reservePort()];
  const env = {
    FENCELINE_ADAPTER_TOKEN: 'test-adapter-token-0123456789',
    ANTHROPIC_BASE_URL: `http://127.0.0.1:${runnerPort}`,
    OPENAI_BASE_URL: `http://127.0.0.1:${runnerPort}/v1`,
    ANTHROPIC_API_KEY: 'not-a-real-key',
    OPENAI_API_KEY: 'not-a-real-key',
  };
  const adapter = spawn(process.execPath, [cli, 'adapter', provider, '--model', model, '--port', String(port)], {
    env,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => void adapter.kill('SIGKILL'));
  await once(adapter.stdout, 'readable');
  const output = await passes(['adapter', `http://127.0.0.1:${port}`, '--port', String(runnerPort)], env);
  expect(output.match(/(?<=^SKIPPED ).*/gm) ?? []).toEqual(skips);
});
