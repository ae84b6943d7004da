import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { reservePort } from '../../server/test/support/ports.js';
import { ADAPTER_TOKEN, PROVIDER_KEY, startProbeAdapter } from './support/probe-adapter.js';
import { runCli } from './support/run.js';

const env = { FENCELINE_TOKEN: 'some-token', FENCELINE_ADAPTER_TOKEN: ADAPTER_TOKEN };

async function serving(server, onTestFinished) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Starts an adapter, and gives the arguments that check it. */
async function adapterArgs(fault, onTestFinished) {
  const port = await reservePort();
  const adapter = await startProbeAdapter(`http://127.0.0.1:${port}`, fault);
  onTestFinished(adapter.close);
  return ['adapter', adapter.url, '--port', String(port)];
}

async function folder(onTestFinished) {
  const path = await mkdtemp(join(tmpdir(), 'fenceline-conformance-'));
  onTestFinished(() => rm(path, { recursive: true }));
  return path;
}

const oneLine = (pattern) => (output) =>
  output.code === 2 && output.stdout === '' && new RegExp(`^error: .*${pattern}.*\n$`).test(output.stderr);

describe.concurrent.for(['server', 'adapter'])('a bad target for %s gives one clear line', (command) => {
  const check = (url) => runCli([command, url, '--port', '0'], env);

  test('it hangs', async ({ expect, onTestFinished }) => {
    const url = await serving(
      createServer((socket) => socket.on('error', () => {}).resume()),
      onTestFinished,
    );
    expect(await check(url)).toSatisfy(oneLine('did not answer over \\w+ within 5 s'));
  });

  test('nothing listens', async ({ expect }) => {
    expect(await check(`http://127.0.0.1:${await reservePort()}`)).toSatisfy(oneLine('Cannot reach .*ECONNREFUSED'));
  });

  test('it is a web site', async ({ expect, onTestFinished }) => {
    const url = await serving(
      createHttpServer((_request, response) => response.end('<html>')),
      onTestFinished,
    );
    expect(await check(url)).toSatisfy(oneLine('does not answer as a'));
  });

  test('it does not speak HTTP', async ({ expect, onTestFinished }) => {
    const banner = (socket) =>
      socket
        .on('error', () => {})
        .resume()
        .end('220 mail ready\r\n');
    expect(await check(await serving(createServer(banner), onTestFinished))).toSatisfy(oneLine('does not answer as a'));
  });
});

describe.concurrent('the command', () => {
  test('tells an adapter from a server', async ({ expect, onTestFinished }) => {
    const [, url] = await adapterArgs(undefined, onTestFinished);
    expect(await runCli(['server', url], env)).toSatisfy(oneLine('does not answer as a Fenceline server'));
  });

  test('names a refused or missing token', async ({ expect, onTestFinished }) => {
    const args = await adapterArgs(undefined, onTestFinished);
    expect(await runCli(args, { FENCELINE_ADAPTER_TOKEN: 'wrong' })).toSatisfy(
      oneLine('refused the token in FENCELINE_ADAPTER_TOKEN'),
    );
    expect(await runCli(args)).toSatisfy(oneLine('Set FENCELINE_ADAPTER_TOKEN'));
  });

  test("says where to point an adapter that misses the runner's provider", async ({ expect, onTestFinished }) => {
    const [, url] = await adapterArgs(undefined, onTestFinished);
    expect(await runCli(['adapter', url, '--port', '0'], env)).toSatisfy(
      oneLine('Set its base URL to http://127.0.0.1:'),
    );
  });

  test('shows a failure with its rule and trace, in every format', async ({ expect, onTestFinished }) => {
    const reports = join(await folder(onTestFinished), 'new');
    const [json, junit] = [join(reports, 'report.json'), join(reports, 'report.xml')];
    const args = await adapterArgs('leaks-the-key', onTestFinished);
    const { code, stdout } = await runCli([...args, '--case', '**/*-key', '--json', json, '--junit', junit], env);
    expect(code).toBe(1);
    expect(stdout).toMatch(/^FAILED rejection\/holds-no-key\n +rule: +docs\/protocol.md#adapter-secrets\n/);
    expect(stdout).toMatch(
      /expected: no provider key\n +actual: +the key\n[\s\S]*> ModelService\/Send[\s\S]*< upstream POST \/probe/,
    );
    expect(stdout).toMatch(/FAIL 1 passed, 1 failed, 0 skipped/);
    const [report, xml] = [await readFile(json, 'utf8'), await readFile(junit, 'utf8')];
    expect(JSON.parse(report)).toMatchObject({ ok: false, counts: { passed: 1, failed: 1 } });
    expect(xml).toContain('tests="2" failures="1" errors="0" skipped="0"');
    expect(stdout + report + xml).not.toContain(PROVIDER_KEY);
  });

  test.for(['utf8', 'utf16le'])(
    'takes known failures from a Windows file in %s',
    async (encoding, { expect, onTestFinished }) => {
      const list = join(await folder(onTestFinished), 'known.txt');
      await writeFile(list, '\uFEFF# Ours\r\n\r\nreply/finish/*\t# à faire \r\n', encoding);
      const args = await adapterArgs('hides-truncation', onTestFinished);
      const { code, stdout } = await runCli([...args, '--case', 'reply/finish', '--known-failing', list], env);
      expect(stdout).toMatch(/^KNOWN TO FAIL à faire\n[\s\S]*PASS 0 passed, 0 failed, 0 skipped, 3 known to fail/);
      expect(code).toBe(0);
    },
  );

  test('lists cases without a target or a token', async ({ expect }) => {
    const { stdout } = await runCli(['server', 'http://127.0.0.1:1', '--list', '--case', 'grpc/events/text']);
    expect(stdout).toBe('grpc/events/text\tevent-order\n');
  });
});
