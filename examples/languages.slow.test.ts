// Needs python (in a virtual environment), go and grpcurl; .ci/steps/languages.sh provides them.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { connect } from '#client';
import { runCli } from '../conformance/test/support/run.js';
import { ADAPTER_TOKEN, startAdapter } from '../server/test/support/adapter-process.js';
import { freshDatabase, scratchFolder } from '../server/test/support/databases.js';
import { reservePort } from '../server/test/support/ports.js';
import { cli, startServer, type TestServer } from '../server/test/support/process.js';
import { API_KEY, startProvider } from '../server/test/support/provider.js';

const blocks = [...readFileSync('docs/other-languages.md', 'utf8').matchAll(/```sh\n(.*?)```/gs)].map(([, sh]) => sh);
const documented = (word: string) => blocks.find((block) => block.includes(word));
const goBin = scratchFolder();

let server: TestServer;
let storage: Record<string, string>;
beforeAll(async () => {
  storage = await freshDatabase();
  server = await startServer({ env: storage });
});
afterAll(() => server.stop());

function shell(script: string) {
  const env = { ...process.env, FENCELINE_URL: server.url, FENCELINE_TOKEN: server.token };
  return promisify(execFile)('bash', ['-euo', 'pipefail', '-c', script], { env });
}

const opening = 'I will refund that order.\nCalling refund\nAllow refund {"orderId":"17"}? [y/N]\n';

// These generate the code that the adapters below need too.
describe.for([
  { language: 'python', client: 'python examples/python/client.py' },
  { language: 'go', client: 'go run -C examples/go ./client' },
])('the $language client', ({ language, client }) => {
  test('is built as documented, resumes its stream, asks permission and runs the tool', async () => {
    const { stdout, stderr } = await shell(documented(`cd examples/${language}`));
    expect(stdout).toBe(`${opening}Order 17 is refunded.\nSTOP_REASON_END_TURN\n`);
    expect(stderr).toContain('(resuming)');
  });

  test('carries on when the server is killed while it asks', async () => {
    const run = shell(client);
    await new Promise((asked) => run.child.stdout.on('data', (text) => text.includes('[y/N]') && asked(text)));
    await server.stop('SIGKILL');
    server = await startServer({ env: storage, port: server.port });
    run.child.stdin.end('y\n');
    expect((await run).stdout).toBe(`${opening}Order 17 is refunded.\nSTOP_REASON_END_TURN\n`);
  });

  test('runs nothing after a denial', async () => {
    const { stdout } = await shell(`echo n | ${client}`);
    expect(stdout).toMatch(/STOP_REASON_PERMISSION_DENIED\n$/);
    expect(stdout).not.toContain('is refunded');
  });
});

describe('through reflection', () => {
  test.each(['grpcurl', 'buf curl'])('%s runs an agent', async (command) => {
    const { stdout } = await shell(documented(command));
    expect(stdout).toMatch(/"delta": "Hello".*"stopReason": "STOP_REASON_END_TURN"/s);
  });

  test('the server is healthy', async () => {
    expect(JSON.parse((await shell(documented('Health/Check'))).stdout)).toEqual({ status: 'SERVING' });
  });

  test('a caller without a token learns nothing', async () => {
    await expect(shell(`grpcurl -plaintext 127.0.0.1:${server.port} list`)).rejects.toThrow(/Unauthenticated/);
  });
});

describe('the adapter', () => {
  beforeAll(() => shell(`go vet -C examples/go ./... && go build -C examples/go -o ${goBin} ./adapter`).then(() => {}));

  const builtIn = (...args: string[]) => [process.execPath, cli, 'adapter', ...args];
  const examples = [
    { name: 'in Python', skips: 4, command: ['python', 'examples/python/adapter.py', '--model', 'any'] },
    { name: 'in Go', skips: 4, command: [join(goBin, 'adapter'), '--model', 'any'] },
  ];

  test.for([
    ...examples,
    { name: 'for Anthropic', skips: 0, command: builtIn('anthropic', '--model', 'claude-sonnet-4-6') },
    { name: 'for OpenAI Responses', skips: 1, command: builtIn('openai', '--model', 'gpt-6-sol') },
    { name: 'for Chat Completions', skips: 4, command: builtIn('openai', '--model', 'any', '--api', 'chat') },
    { name: 'of writing-an-adapter.md', skips: 0, command: [process.execPath, 'examples/adapter/gateway.js'] },
  ])('$name conforms', async ({ command, skips }) => {
    const port = await reservePort();
    const runner = `http://127.0.0.1:${port}`;
    const url = await startAdapter(command, {
      ...{ ANTHROPIC_BASE_URL: runner, OPENAI_BASE_URL: `${runner}/v1`, GATEWAY_URL: `${runner}/probe` },
      ...{ ANTHROPIC_API_KEY: API_KEY, OPENAI_API_KEY: API_KEY, GATEWAY_KEY: API_KEY },
    });
    const verdict = await runCli(['adapter', url, '--port', String(port)], { FENCELINE_ADAPTER_TOKEN: ADAPTER_TOKEN });
    expect(verdict.stdout + verdict.stderr).toMatch(new RegExp(`PASS \\d+ passed, 0 failed, ${skips} skipped`));
  });

  test.for(examples)('$name carries a real run with a tool', async ({ command }, { onTestFinished }) => {
    const provider = await startProvider();
    onTestFinished(provider.close);
    provider.reply({ text: 'I will refund that order.', toolCalls: [{ tool: 'refund', input: { orderId: '17' } }] });
    const url = await startAdapter(command, provider.env);
    await connect(server.connection).host.registerAdapter({ name: 'example', url, token: ADAPTER_TOKEN });
    const { stdout } = await shell('echo y | python examples/python/client.py --model example');
    expect(stdout).toBe(`${opening}Hello there.\nSTOP_REASON_END_TURN\n`);
    expect(provider.requests[1].body.messages.at(-1)).toMatchObject({ role: 'tool', content: 'Order 17 is refunded.' });
  });
});
