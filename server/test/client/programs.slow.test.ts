// The client as programs use it: built, packed, type-checked, and in a process of its own.
import { execFile } from 'node:child_process';
import { cp, mkdir, readFile, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Agent } from '#client';
import { writeConnectionFile } from '../../src/cli/connection-file.js';
import { scratchFolder } from '../support/databases.js';
import { startHost, type TestHost } from '../support/host.js';
import { reservePort } from '../support/ports.js';
import { add, call, outcomes, scripted } from './harness.js';
import { startProxy } from './tcp-proxy.js';

const root = fileURLToPath(new URL('../../..', import.meta.url));
const exec = promisify(execFile);

let host: TestHost;
/** A user's project. It has the packed client under the name `fenceline`, and nothing of the server. */
const project = scratchFolder();

beforeAll(async () => {
  host = await startHost();
  await writeConnectionFile(project, host.connection);
  const { stdout } = await exec('npm', ['pack', '--silent', join(root, 'client-ts')], { cwd: project });
  const dependencies = { fenceline: `file:${stdout.trim()}` };
  await writeFile(join(project, 'package.json'), JSON.stringify({ type: 'module', dependencies }));
  await exec('npm', ['install', '--prefer-offline', '--no-audit', '--no-fund'], { cwd: project });
  await mkdir(join(project, 'node_modules/@types'), { recursive: true });
  for (const name of ['zod', '@types/node']) {
    await symlink(join(root, 'node_modules', name), join(project, 'node_modules', name));
  }
});
afterAll(() => host.close());

/** Its only way to the server is the connection file. */
async function node(...args: string[]): Promise<string> {
  return (await exec(process.execPath, args, { cwd: project, env: { FENCELINE_HOME: project } })).stdout;
}

const evaluate = (code: string, ...flags: string[]) => node(...flags, '--input-type=module', '--eval', code);

async function compileAndRun(name: string): Promise<string> {
  const flags = ['--strict', '--skipLibCheck', '--module', 'nodenext', '--target', 'es2023', '--types', 'node'];
  await exec(join(root, 'node_modules/.bin/tsc'), [...flags, `${name}.ts`], { cwd: project }).catch(({ stdout }) => {
    throw new Error(stdout);
  });
  return node(`${name}.js`);
}

test.each([
  ['tools', 'weather returned {"city":"Oslo","degrees":21}\nIt is 21 degrees. (end_turn)\n'],
  ['approval', 'refund is waiting for approval\nRefunded order 17\n'],
  ['structured-output', '[high] Login fails\n'],
])('the example %s', async (name, printed) => {
  await cp(join(root, 'examples/typescript', `${name}.ts`), join(project, `${name}.ts`));
  expect(await compileAndRun(name)).toBe(printed);
});

test('the blocks of docs/client.md', async () => {
  const page = await readFile(join(root, 'docs/client.md'), 'utf8');
  const blocks = [...page.matchAll(/```ts\n(.*?)```/gs)].map(([, code]) => code);
  const checks = `
    const typed: string | undefined = output?.item;
    console.log(text, '|', shown, '|', typed, '|', history.length, '|', models.length > 0);`;
  await writeFile(join(project, 'page.ts'), blocks.join('\n') + checks);
  expect(await compileAndRun('page')).toContain('Any lamps left? | And chairs? | lamp | 2 | true');
});

describe.each([true, false])('with exchange: %s', (exchange) => {
  test('a run that nobody awaits keeps the process alive, and an idle client does not', async () => {
    const printed = await evaluate(`
      import { Agent } from 'fenceline';
      const agent = new Agent({ exchange: ${exchange}, model: 'scripted', params: { script: [{ delayMs: 500, text: 'late' }] } });
      await agent.run('first');
      agent.run('second').then(({ text }) => {
        console.log(text);
        // Fires only if something else holds the process for that long, which is less than any idle timeout.
        setTimeout(() => console.log('still alive'), 3000).unref();
      });`);
    expect(printed).toBe('late\n');
  });
});

test('the browser entry runs tools over fetch', async () => {
  const options = JSON.stringify({ ...host.connection, ...scripted([call('ping')]) });
  const program = `
    import * as client from 'fenceline';
    const agent = new client.Agent({ ...${options}, tools: [{ name: 'ping', handler: () => 'pong' }] });
    console.log((await agent.run('go')).text, 'fileAttachment' in client);`;
  expect(await evaluate(program, '--conditions=browser')).toBe('pong false\n');
});

test('the browser entry names --cors-origin when it cannot reach the server', async () => {
  const program = `
    import { Agent } from 'fenceline';
    await new Agent({ url: 'http://127.0.0.1:${await reservePort()}' }).run('go').catch(({ message }) => console.log(message));`;
  expect(await evaluate(program, '--conditions=browser')).toContain('--cors-origin');
});

test('behind a proxy that holds HTTP/2 streams back, runs go the plain way', async () => {
  const proxy = await startProxy(host.url);
  proxy.http2 = 'stall';
  const agent = new Agent({
    url: proxy.url,
    token: host.token,
    ...scripted([call('add', { a: 1, b: 2 })]),
    tools: [add],
  });
  for (const _ of [1, 2]) expect(outcomes(await agent.run('go'))).toEqual([3]);
  expect(proxy.connections.http2).toBe(1);
});
