import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Agent, tool } from '#client';
import { Scope } from '#proto';
import { freshDatabase, scratchFolder } from '../support/databases.js';
import { startHost, type TestHost } from '../support/host.js';
import { reservePort } from '../support/ports.js';
import { cli } from '../support/process.js';
import { asking, calling, codeBlocks, configFile, WAIT } from './support.js';

const ESCAPES = 'a\x1b]52;c;eA==\x07\x1b[2J\x9b31m\rb';
const refund = tool({ name: 'refund', dangerous: true, handler: ({ order }) => `refunded ${order}` });
const agents = {
  clerk: calling([['refund', { order: 17 }]], { ...asking, tools: [refund] }),
  slow: { params: { script: [{ text: 'word '.repeat(1000), deltaDelayMs: 100 }] } },
  rude: {
    params: { script: [{ text: ESCAPES, toolCalls: [{ tool: ESCAPES, input: { ESCAPES } }] }, { text: ESCAPES }] },
  },
  support: {},
  flaky: { params: { script: [{ text: 'The answer', fail: { code: 'cut', times: 1 } }] } },
};

let node: TestHost;
beforeAll(async () => {
  node = await startHost({ agents });
});
afterAll(() => node.close());

/** Runs a shell line in which `fenceline` is the built CLI, pointed at the test's host. */
function launch(line, { terminal = false, env = {} } = {}) {
  const command = line.replace(/^fenceline/, 'exec fenceline').replace('fenceline ', `"${process.execPath}" "${cli}" `);
  const [program, ...args] = terminal ? ['script', '-qec', command, '/dev/null'] : ['sh', '-c', command];
  const server = { FENCELINE_URL: node.url, FENCELINE_TOKEN: node.token };
  const child = spawn(program, args, { env: { PATH: process.env.PATH, TERM: 'xterm-256color', ...server, ...env } });
  onTestFinished(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  return {
    ended: once(child, 'close').then(([code]) => ({ code, ...output })),
    async after(pattern, keys) {
      await expect.poll(() => output.stdout, WAIT).toMatch(pattern);
      child.stdin.write(keys);
    },
  };
}

const sh = (line, options) => launch(line, options).ended;
const parseLines = ({ stdout }) =>
  stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
const latestRun = async () => (await node.clients.agents.listRuns({ pageSize: 1 })).runs[0];

test('the function tool in the docs runs, and its process ends by itself', async () => {
  const args = ['--input-type=module', '--eval', codeBlocks('tools', 'js')[0]];
  expect((await promisify(execFile)(process.execPath, args, { env: await freshDatabase() })).stdout).toBe('5\n');
});

test.for(codeBlocks('cli', 'sh')[0].trim().split('\n'))('the documented %s succeeds', async (line) => {
  const folder = scratchFolder();
  writeFileSync(join(folder, 'receipt.png'), 'pixels');
  expect(await sh(`cd ${folder} && git init -q && { ${line}; } < /dev/null`)).toMatchObject({ code: 0 });
});

describe('in a pipe', () => {
  test('stdout is the answer alone, and stderr says that the model is scripted', async () => {
    expect(await sh('fenceline run hi there')).toEqual({
      code: 0,
      stdout: 'hi there\n',
      stderr: expect.stringContaining('scripted'),
    });
    expect((await sh('fenceline run --agent flaky hi')).stdout).toBe('The answer\n');
  });

  test('piped text and attachments join the prompt', async () => {
    const file = join(scratchFolder(), 'chart.png');
    writeFileSync(file, 'pixels');
    const { stdout } = await sh(`printf '\\357\\273\\277é' | fenceline run Read --attach ${file}`);
    expect(stdout).toBe('Read\n\né\n');
    const [prompt] = parseLines(await sh(`fenceline sessions show ${(await latestRun()).sessionId} --json`));
    expect(prompt.parts[1]).toMatchObject({ name: 'chart.png', ref: { mediaType: 'image/png', bytes: 6 } });
  });

  test.for([
    ['fenceline run --model nope hi', 1, 'unknown_model'],
    [`fenceline run hi --params '{"script":[{"finish":"refused"}]}'`, 1, 'refus'],
    ['fenceline runs show nope', 1, 'run_not_found'],
    ['fenceline schedules put x --agent slow --cron often --input hi', 1, 'invalid_cron'],
    ['fenceline run < /dev/null', 2, 'Give a prompt'],
    ['fenceline run --max-steps x hi', 2, 'whole number'],
    ['fenceline run --agent rude --max-steps 1 hi', 3, 'max_steps'],
  ])('%s exits with %i', async ([line, code, message]) => {
    expect(await sh(line)).toMatchObject({ code, stderr: expect.stringContaining(message) });
  });

  test('a mistake in the config stops serve, with its line', async () => {
    const env = { FENCELINE_HOME: scratchFolder() };
    const result = await sh(`fenceline serve --port 0 --config ${configFile('\nagent: {}')}`, { env });
    expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining('.yaml:2:1: agent: There is no such') });
  });

  test('an approval is left waiting, and answered by another command', async () => {
    expect(await sh('fenceline run --agent clerk Refund')).toMatchObject({ code: 4, stdout: '' });
    const [{ id, waiting }] = parseLines(await sh('fenceline approvals list --json'));
    expect((await sh('fenceline approvals list')).stdout).toMatch(/clerk +refund +high +\{"order":17\}/);
    expect((await sh(`fenceline approvals approve ${id} ${waiting.permissionRequest.id}`)).code).toBe(0);
    expect(await sh(`fenceline runs watch ${id}`)).toMatchObject({ code: 0, stdout: 'refunded 17\n' });
    expect((await sh('fenceline run --agent clerk --yes Refund')).stdout).toBe('refunded 17\n');
  });

  test("approving and watching a client's tool say that the run needs its client", async () => {
    const onPermission = () => ({ defer: true });
    const stream = new Agent({ ...node.connection, ...agents.clerk, onPermission }).stream('Refund');
    let callId = '';
    for await (const event of stream) {
      if (event.type !== 'permission_request') continue;
      callId = event.id;
      await stream.detach();
    }
    const runId = await stream.runId;
    expect((await sh(`fenceline approvals approve ${runId} ${callId}`)).stderr).toContain('attached');
    await expect.poll(async () => (await sh(`fenceline runs show ${runId}`)).stdout, WAIT).toContain('executor');
    await launch(`fenceline runs watch ${runId} 2>&1`).after(/waits for a client/, '');
  });

  test('an approval that the server refuses leaves the run waiting, and the command ends', async () => {
    const { session } = await node.clients.sessions.createSession({ agent: 'clerk' });
    const { secret } = await node.clients.host.createToken({ token: { scope: Scope.SESSION, sessionId: session.id } });
    const result = await sh(`fenceline run --session ${session.id} --yes Refund`, { env: { FENCELINE_TOKEN: secret } });
    expect(result).toMatchObject({ code: 4, stderr: expect.stringMatching(/forbidden.*approvals approve/s) });
  });

  test('a chat that stops early ends, though its input is still open', async () => {
    const chat = launch('fenceline chat --agent clerk');
    await chat.after(/^/, 'Refund\n');
    expect((await chat.ended).code).toBe(4);
  });

  test('console prints a link whose code signs in', async () => {
    const [page, code] = (await sh('fenceline console')).stdout.trim().split('#code=');
    const response = await fetch(`${page}sign-in`, { method: 'POST', headers: { authorization: `Bearer ${code}` } });
    expect(await response.text()).toMatch(/^fl_/);
    const refused = await sh('fenceline console', { env: { FENCELINE_TOKEN: 'wrong' } });
    expect(refused).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('The token is wrong') });
    const unreachable = await sh(`fenceline console --url http://127.0.0.1:${await reservePort()}`);
    expect(unreachable).toMatchObject({ code: 1, stderr: expect.stringMatching(/ECONNREFUSED.*fenceline serve/) });
  });

  test('--json keeps text exact', async () => {
    const result = await sh('fenceline run --agent rude --json hi');
    const events = parseLines(result);
    expect(events.map(({ delta }) => delta).join('')).toBe(ESCAPES + ESCAPES);
    expect(events.at(-1)).toMatchObject({ type: 'done', stopReason: 'end_turn' });
    expect(result.stdout.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
  });

  test('a chat is one session, which can be forked, exported, deleted and imported', async () => {
    expect((await sh(`printf 'one\\r\\n\\ntwo\\n' | fenceline chat`)).stdout).toBe('one\ntwo\n');
    const { sessionId } = await latestRun();
    const file = join(scratchFolder(), 'snapshot');
    await sh(`fenceline sessions export ${sessionId} ${file}`);
    await sh(`fenceline sessions delete ${sessionId}`);
    expect((await sh(`fenceline sessions delete ${sessionId}`)).code).toBe(1);
    expect((await sh(`fenceline sessions import ${file}`)).stdout).toBe(`${sessionId}\n`);
    const fork = (await sh(`fenceline sessions fork ${sessionId} --turn 1`)).stdout.trim();
    expect((await sh(`fenceline sessions show ${fork}`)).stdout).toBe('user\n  one\nassistant\n  one\n');
    expect(parseLines(await sh('fenceline sessions list --limit 1 --json'))).toMatchObject([{ id: fork }]);
  });

  test('a schedule is put, paused, triggered and deleted', async () => {
    await sh(`fenceline schedules put yearly --agent slow --cron '0 9 1 7 *' --timezone Asia/Tokyo --input hi`);
    expect((await sh('fenceline schedules list')).stdout).toMatch(/yearly +slow .* \d+-07-01T00:00:00Z/);
    expect(parseLines(await sh('fenceline schedules pause yearly --json'))).toMatchObject([
      { paused: true, input: 'hi' },
    ]);
    const runId = (await sh('fenceline schedules trigger yearly')).stdout.trim();
    expect((await sh('fenceline schedules history yearly')).stdout).toContain(`triggered  ${runId}`);
    await sh(`fenceline runs abort ${runId}`);
    expect(await sh(`fenceline runs watch ${runId}`)).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('aborted'),
    });
    await sh('fenceline schedules delete yearly');
    expect((await sh('fenceline schedules list --json')).stdout).toBe('');
  });
});

// The options are those of util-linux's `script`.
describe.skipIf(process.platform !== 'linux')('in a terminal', () => {
  test.for([
    ['y\r', 0, 'refunded 17'],
    ['\r', 3, 'Permission denied'],
    ['yesterday was enough\r', 3, 'Permission denied: yesterday was enough'],
    ['\x03', 130, 'aborted'],
  ])('the keys %j at an approval prompt exit with %i', async ([keys, code, text]) => {
    const run = launch('fenceline run --agent clerk Refund', { terminal: true });
    await run.after(/\{"order":17\}.*Allow it\?/s, keys);
    expect(await run.ended).toMatchObject({ code, stdout: expect.stringContaining(text) });
  });

  test('text streams, and Ctrl-C aborts the run on the server', async () => {
    const run = launch('fenceline run --agent slow hi', { terminal: true });
    await run.after(/word word/, '\x03');
    expect((await run.ended).code).toBe(130);
    expect((await latestRun()).outcome.case).toBe('done');
  });

  test('Ctrl-C ends a turn of a chat, and Ctrl-D ends the chat', async () => {
    const chat = launch('fenceline chat --agent slow', { terminal: true });
    await chat.after(/> /, 'one\r');
    await chat.after(/word word/, '\x03');
    await chat.after(/aborted.*> /s, '\x04');
    expect(await chat.ended).toMatchObject({ code: 0, stdout: expect.stringContaining('chat --session ses_') });
  });

  test('lines that are pasted into a chat make one turn', async () => {
    const chat = launch('fenceline chat --json', { terminal: true });
    await chat.after(/> /, 'one\rtwo\rthree');
    await chat.after(/end_turn.*> /s, '\x04');
    const { sessionId } = await latestRun();
    expect(parseLines(await sh(`fenceline sessions show ${sessionId} --json`))[0].text).toBe('one\ntwo\nthree');
  });

  test("with NO_COLOR no escape reaches it, not even the model's", async () => {
    const options = { terminal: true, env: { NO_COLOR: '1' } };
    const shown = (await sh('fenceline run --agent rude hi', options)).stdout;
    const stored = (await sh(`fenceline sessions show ${(await latestRun()).sessionId}`, options)).stdout;
    for (const text of [shown, stored]) {
      expect(text).toContain('a\\u001b]52');
      expect(text.replaceAll('\r\n', '')).not.toMatch(/\p{Cc}/u);
    }
    expect((await sh('fenceline run hi', { terminal: true })).stdout).toContain('\x1b[2m');
  });
});
