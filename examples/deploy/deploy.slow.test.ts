// The packages as users install them, outside the checkout. Needs git, chromium, nginx and a registry.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { chromium } from 'playwright-core';
import { build } from 'rolldown';
import { expect, onTestFinished, test } from 'vitest';
import { Agent } from '#client';
import { freshDatabase, scratchFolder } from '../../server/test/support/databases.js';
import { startHost } from '../../server/test/support/host.js';
import { reservePort } from '../../server/test/support/ports.js';
import { startServer } from '../../server/test/support/process.js';

const root = fileURLToPath(new URL('../..', import.meta.url));
const script = [{ toolCalls: [{ tool: 'add', input: { a: 2, b: 3 } }] }];

/** Without what `npm run` adds, which would lend an install the checkout's tools. */
const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_local)/.test(name)),
  ),
  PATH: process.env.PATH.split(':')
    .filter((folder) => !folder.includes('node_modules'))
    .join(':'),
};

async function run(cwd, program, args, more = {}) {
  const running = promisify(execFile)(program, args, { cwd, env: { ...env, ...more } });
  running.child.stdin.end();
  return (await running.catch(({ message, stdout }) => Promise.reject(new Error(message + stdout)))).stdout.trim();
}

async function pack(folder) {
  const destination = scratchFolder();
  return join(destination, await run(destination, 'npm', ['pack', '--silent', folder]));
}

async function projectWith(source) {
  const project = scratchFolder();
  await writeFile(join(project, 'package.json'), '{ "type": "module" }');
  await run(project, 'npm', ['install', '--prefer-offline', '--no-audit', '--no-fund', source]);
  return project;
}

async function lint(tarball) {
  await run(root, 'npx', ['publint', '--strict', tarball]);
  await run(root, 'npx', ['attw', tarball, '--profile', 'esm-only']);
}

async function serveFrom(bin) {
  const server = await startServer({ main: join(bin, 'fenceline'), env: await freshDatabase('embedded') });
  onTestFinished(() => server.stop());
  const reach = { FENCELINE_URL: server.url, FENCELINE_TOKEN: server.token };
  expect(await run(bin, join(bin, 'fenceline'), ['run', 'Hello'], reach)).toBe('Hello');
  expect(await run(bin, join(bin, 'fenceline-conformance'), ['--help'])).toContain('adapter');
  return reach;
}

test('the tarball installs, has types, and serves and runs an agent with a tool', async () => {
  const tarball = await pack(root);
  await lint(tarball);
  const project = await projectWith(tarball);
  const program = `
    import { Agent } from 'fenceline';
    import { serveModel } from 'fenceline/adapter';
    import { AgentService } from 'fenceline/proto';
    import { createHost } from 'fenceline/server';
    const tools = [{ name: 'add', handler: ({ a, b }) => a + b }];
    const { text } = await new Agent({ model: 'scripted', tools, params: ${JSON.stringify({ script })} }).run('Add');
    console.log(text, serveModel.name, AgentService.name, createHost.name);`;
  const reach = await serveFrom(join(project, 'node_modules/.bin'));
  expect(await run(project, 'node', ['--input-type=module', '-e', program], reach)).toBe(
    '5 serveModel AgentService createHost',
  );
});

test('the last commit installs from a git URL, and serves and runs', { timeout: 600_000 }, async () => {
  const commit = await run(root, 'git', ['rev-parse', 'HEAD']);
  const project = await projectWith(`git+${pathToFileURL(root)}#${commit}`);
  await serveFrom(join(project, 'node_modules/.bin'));
});

test('the client packs alone, and in a browser it runs a tool and resumes a stream that was cut', async () => {
  const tarball = await pack(join(root, 'client-ts'));
  await lint(tarball);
  const input = join(await projectWith(tarball), 'page.js');
  await writeFile(input, "import { Agent, Session } from 'fenceline-client'; globalThis.client = { Agent, Session };");
  const { output } = await build({
    input,
    platform: 'browser',
    output: { minify: true, format: 'iife' },
    write: false,
  });
  const [{ code }] = output;
  console.info(`The bundle is ${gzipSync(code).length} bytes gzipped`);
  expect(gzipSync(code).length).toBeLessThan(50_000);

  const site = createServer((_, response) => response.setHeader('content-type', 'text/html').end());
  await once(site.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => site.close().closeAllConnections());
  const origin = `http://127.0.0.1:${site.address().port}`;
  const [storage, port] = [await freshDatabase('postgres'), await reservePort()];
  const start = () => startServer({ env: storage, port, args: ['--cors-origin', origin] });
  let server = await start();
  onTestFinished(() => server.stop());

  const browser = await chromium.launch({ executablePath: '/usr/bin/chromium' });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(origin);
  await page.addScriptTag({ content: code });
  let restarts = 0;
  await page.exposeFunction('restartServer', async () => {
    restarts++;
    await server.stop();
    server = await start();
  });
  const types = await page.evaluate(
    async (options) => {
      const tools = [{ name: 'add', handler: ({ a, b }) => globalThis.restartServer().then(() => a + b) }];
      const seen = [];
      for await (const event of new globalThis.client.Agent({ ...options, tools }).stream('Add')) {
        seen.push(event.delta ?? event.type);
      }
      return seen.join(' ');
    },
    { ...server.connection, model: 'scripted', params: { script } },
  );
  expect(types).toBe('step_start tool_call tool_result step_end step_start 5 step_end done');
  expect(restarts).toBe(1);
});

test('nginx.conf carries a run with a tool', async () => {
  const [host, port, folder] = [await startHost(), await reservePort(), scratchFolder()];
  onTestFinished(host.close);
  const site = (await readFile(new URL('nginx.conf', import.meta.url), 'utf8'))
    .replace('127.0.0.1:7411', new URL(host.url).host)
    .replace(':8080', `:${port}`);
  const main = `daemon off; master_process off; pid nginx.pid; events {} http { access_log off; ${site} }`;
  await writeFile(join(folder, 'nginx.conf'), main);
  const nginx = spawn('/usr/sbin/nginx', ['-p', folder, '-c', 'nginx.conf', '-e', 'stderr'], { stdio: 'inherit' });
  onTestFinished(() => void nginx.kill());
  const url = `http://127.0.0.1:${port}`;
  await expect.poll(async () => (await fetch(`${url}/readyz`)).status, { timeout: 30_000 }).toBe(200);
  const tools = [{ name: 'add', handler: ({ a, b }) => a + b }];
  const agent = new Agent({ url, token: host.token, model: 'scripted', tools, params: { script } });
  expect((await agent.run('Add')).text).toBe('5');
});
