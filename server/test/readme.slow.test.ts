// A newcomer's first minutes: a fresh clone, and the README's blocks as they stand.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { packagePath } from '../src/package-path.js';
import { scratchFolder } from './support/databases.js';
import { startProvider } from './support/provider.js';

const exec = promisify(execFile);
const readme = readFileSync(packagePath('README.md'), 'utf8');
const [start, cli, program, curl] = [...readme.matchAll(/```\w+\n(.*?)```/gs)].map(([, code]) => code);

/** What npm needs to reach a registry, and nothing that could reach a provider or another server. */
const machineEnv = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(ANTHROPIC|OPENAI|FENCELINE|OTEL|VITEST|NODE_ENV|npm_(?!config_(registry|cache|cafile)))/.test(name),
  ),
);

test('the README works as pasted, without a key and with one', async () => {
  const cwd = scratchFolder();
  await exec('git', ['clone', '--quiet', packagePath('.'), cwd]);
  const env = { ...machineEnv, FENCELINE_HOME: scratchFolder() };
  const shell = (command: string) => exec('bash', ['-ec', command], { cwd, env });

  async function serve(providerEnv = {}) {
    const command = `${start.trim()} -- --port 0`;
    // A group of its own, since npm does not pass every signal on.
    const npm = spawn('bash', ['-c', command], { cwd, env: { ...env, ...providerEnv }, detached: true });
    const closed = once(npm, 'close');
    let output = '';
    const stop = async () => {
      if (npm.exitCode === null && npm.signalCode === null) process.kill(-npm.pid, 'SIGTERM');
      await closed;
    };
    onTestFinished(stop);
    await new Promise((resolve, reject) => {
      for (const stream of [npm.stdout, npm.stderr]) {
        stream.on('data', (text) => {
          output += text;
          if (output.includes('npx fenceline run')) resolve(undefined);
        });
      }
      closed.then(() => reject(new Error(output)));
    });
    return stop;
  }

  const stop = await serve();
  expect(await shell(cli)).toMatchObject({ stdout: 'hi\n', stderr: expect.stringContaining('scripted') });
  expect((await shell(curl)).stdout).toContain('STOP_REASON_END_TURN');
  writeFileSync(join(cwd, 'agent.js'), program);
  expect((await shell('node agent.js')).stdout).toBe('Where is order 17?');
  await stop();

  const provider = await startProvider(({ raw }) =>
    raw.includes('Order 17 has shipped')
      ? { text: 'It has shipped.' }
      : { toolCalls: [{ tool: 'order_status', input: { id: 17 } }] },
  );
  onTestFinished(() => provider.close());
  await serve(provider.env);
  expect((await shell('node agent.js')).stdout).toBe('It has shipped.');
  expect(provider.requests.map(({ headers }) => headers['user-agent'])).toEqual(
    Array(2).fill(expect.stringContaining('Anthropic')),
  );
  expect((await shell('git status --porcelain')).stdout).toBe('?? agent.js\n');
});
