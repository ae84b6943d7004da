import { once } from 'node:events';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { Agent } from '#client';
import { loadConfig } from '../../src/config/config.js';
import { toolNameOf } from '../../src/tools/mcp/specs.js';
import { eventually } from '../support/async.js';
import { scratchFolder } from '../support/databases.js';
import { startHost } from '../support/host.js';
import { reservePort } from '../support/ports.js';
import {
  asking,
  calling,
  configFile,
  everythingOverHttp,
  ledger,
  officialServer,
  outcomesOf,
  WAIT,
} from './support.js';

const overStdio = { command: process.execPath, args: [officialServer('everything')] };

async function start(server, calls, options = {}) {
  const log = [];
  const logger = pino({}, { write: (line) => log.push(line) });
  const agents = { worker: calling(calls, { ...asking, mcpServers: ['mcp'] }) };
  const node = await startHost({ mcpServers: { mcp: server }, agents, logger, ...options });
  onTestFinished(node.close);
  const asked = [];
  const onPermission = ({ tool }) => ({ approved: asked.push(tool) > 0 });
  const tools = async () => (await node.clients.host.listAgents({})).agents[0].settings?.tools.tools;
  const agentNamed = (agent) => new Agent({ ...node.connection, agent, onPermission });
  return {
    ...node,
    agentNamed,
    asked,
    tools,
    log: () => log.join(''),
    agent: agentNamed('worker'),
  };
}

test.for(['stdio', 'http'])('server-everything over %s gives text, an image and an error', async (transport) => {
  const server = transport === 'stdio' ? overStdio : { url: (await everythingOverHttp()).url };
  const { agent, clients } = await start(server, [
    ['mcp__echo', { message: 'Grüß Gott' }],
    ['mcp__get-tiny-image'],
    ['mcp__get-resource-reference', { resourceId: -1 }],
    ['mcp__get-sum', { a: 2, b: 3 }],
  ]);
  const [echo, image, failure, sum] = outcomesOf(await agent.run('Go'));
  expect(echo.output).toBe('Echo: Grüß Gott');
  expect(failure.error).toMatchObject({ code: 'tool_failed', message: expect.stringContaining('resourceId') });
  expect(sum.output).toContain('is 5');
  const [{ ref }] = image.attachments;
  expect(ref.mediaType).toBe('image/png');
  for await (const { data } of clients.artifacts.readArtifact({ ref })) {
    expect(Buffer.from(data).toString('latin1', 1, 4)).toBe('PNG');
  }
});

test('server-filesystem reads unasked, and writes once approved', async () => {
  const folder = scratchFolder();
  const path = join(folder, 'note.txt');
  const server = { command: process.execPath, args: [officialServer('filesystem'), '.'], cwd: folder };
  const { agent, asked, tools } = await start(
    {
      ...server,
      only: ['write_file', 'read_text_file', 'create_directory'],
      tools: { write_file: { timeoutMs: 50_000 } },
    },
    [['mcp__write_file', { path, content: 'é' }], ['mcp__move_file'], ['mcp__read_text_file', { path }]],
  );
  expect(await tools()).toMatchObject([
    { name: 'mcp__create_directory', readOnly: false, dangerous: false, idempotent: true },
    { name: 'mcp__read_text_file', readOnly: true, dangerous: false },
    { name: 'mcp__write_file', readOnly: false, dangerous: true, timeoutMs: 50_000 },
  ]);
  expect(outcomesOf(await agent.run('Go'))).toMatchObject([{}, { error: { code: 'unknown_tool' } }, { output: 'é' }]);
  expect(asked).toEqual(['mcp__write_file']);
  expect(readFileSync(path, 'utf8')).toBe('é');
});

test('a child gets only the variables named for it, and its key comes back redacted', async () => {
  const env = { PATH: '/bin', CRM_KEY: 'sk-crm-0123456789', OTHER_KEY: 'sk-other-0123456789' };
  const { agent } = await start({ ...overStdio, env: { MODE: 'test' }, passEnv: ['CRM_KEY'] }, [['mcp__get-env']], {
    env,
  });
  expect(JSON.parse((await agent.run('Go')).text)).toEqual({ PATH: '/bin', MODE: 'test', CRM_KEY: '[redacted]' });
});

test('the password in a URL that a child is passed comes back redacted', async () => {
  const env = { PATH: '/bin', DATABASE_URL: 'postgres://crm:hunter2hunter2@db.example/crm' };
  const { agent } = await start({ ...overStdio, passEnv: ['DATABASE_URL'] }, [['mcp__get-env']], { env });
  expect(JSON.parse((await agent.run('Go')).text).DATABASE_URL).toBe('postgres://crm:[redacted]@db.example/crm');
});

test('an abort reaches the server as a cancellation, and its stderr reaches the log without its key', async () => {
  const { server, events } = ledger();
  const env = { API_KEY: 'sk-0123456789' };
  const { agent, log } = await start({ ...server, passEnv: ['API_KEY'] }, [[toolNameOf('', 'pay.slowly')]], { env });
  const stream = agent.stream('Go');
  await expect.poll(events, WAIT).toEqual(['paid']);
  stream.abort();
  expect(outcomesOf(await stream)).toMatchObject([{ error: { code: 'outcome_unknown' } }]);
  await expect.poll(events, WAIT).toEqual(['paid', 'cancelled']);
  expect(log()).toContain('Starting with [redacted]');
});

test('a server that dies in a call is restarted, and only a read is repeated', async () => {
  const { server, events } = ledger();
  const { agent, tools, log } = await start(server, [['read_or_die'], ['pay_and_die'], ['grow']]);
  expect(outcomesOf(await agent.run('Go'))).toMatchObject([
    { output: 'the balance' },
    { error: { code: 'outcome_unknown' } },
    { output: 'grown' },
  ]);
  expect(events()).toEqual(['read', 'read', 'paid']);
  expect(log()).toContain('"retryInMs":250');
  await expect.poll(tools, WAIT).toContainEqual(expect.objectContaining({ name: 'added', dangerous: true }));
});

test('a child that hangs is restarted, even behind a launcher, but not while a call may still end', async () => {
  const { server: direct, events, file } = ledger();
  const server = { ...direct, command: 'sh', args: ['-c', '"$@"; exit', 'sh', direct.command, ...direct.args] };
  const mcpConnectMs = 3000;
  const agentFor = (tool) => calling([[toolNameOf('', tool)]], { ...asking, mcpServers: ['mcp'] });
  const agents = { freeze: agentFor('freeze'), whose: agentFor('whose'), pay: agentFor('pay.slowly') };
  const { agentNamed, log } = await start(server, [], { agents, timing: { mcpConnectMs } });
  // The same short limit is on the child's start, which a busy machine can miss.
  const answers = () => eventually(async () => expect((await agentNamed('whose').run('Go')).text).toBe('default'));
  async function begin(agent) {
    const before = events().length;
    const stream = agentNamed(agent).stream('Go');
    await expect.poll(events, WAIT).toHaveLength(before + 1);
    return { stream };
  }
  await answers();

  const [paying, busy] = [await begin('pay'), await begin('freeze')];
  paying.stream.abort();
  await sleep(mcpConnectMs + 1000);
  writeFileSync(`${file}.thaw`, '');
  expect((await busy.stream).text).toBe('thawed');
  await answers();
  expect(log()).not.toContain('its connection was lost');

  rmSync(`${file}.thaw`);
  const hung = await begin('freeze');
  // The launcher's death leaves it running.
  onTestFinished(() => void process.kill(Number(events().at(-1)), 'SIGKILL'));
  hung.stream.abort();
  await expect.poll(log, WAIT).toContain('its connection was lost');
  await answers();
});

test('runs are refused until a server has been reached, which is tried with backoff', async () => {
  const { server, file } = ledger();
  writeFileSync(`${file}.down`, '');
  const { agent, tools, log } = await start(server, [['grow']]);
  await expect(agent.run('Go')).rejects.toMatchObject({ code: 'tools_unavailable' });
  await expect.poll(log, WAIT).toMatch(/"retryInMs":250.*"retryInMs":500/s);
  rmSync(`${file}.down`);
  await expect.poll(tools, WAIT).toBeDefined();
  expect((await agent.run('Go')).text).toBe('grown');
});

test('an HTTP server that dies in a call leaves it in doubt, and the next is known not to have run', async () => {
  const first = await everythingOverHttp();
  const slow = 'trigger-long-running-operation';
  const { agent } = await start({ url: first.url, prefix: '', tools: { [slow]: { readOnly: false } } }, [
    [slow, { duration: 600, steps: 1 }],
    ['toggle-simulated-logging'],
  ]);
  const posts = () => first.output().split('POST').length;
  const before = posts();
  const stream = agent.stream('Go');
  await expect.poll(posts, WAIT).toBeGreaterThan(before);
  await first.stop();
  expect(outcomesOf(await stream)).toMatchObject([
    { error: { code: 'outcome_unknown' } },
    { error: { code: 'tool_failed', message: expect.stringContaining('The call was not made') } },
  ]);
});

test('a server that has forgotten the session gets a new one, unnoticed', async () => {
  const first = await everythingOverHttp(await reservePort());
  const { agent } = await start({ url: first.url }, [['mcp__echo', { message: 'again' }]]);
  await first.stop();
  await everythingOverHttp(first.port);
  expect((await agent.run('Go')).text).toBe('Echo: again');
});

test('a call that had to wait for its server is not sent if the fence then fails', async () => {
  const { server, events } = ledger();
  const config = await loadConfig({ mcpServers: { server }, agents: { a: { mcpServers: ['server'] } } }, {});
  onTestFinished(config.disconnect);
  await config.connect(pino({ level: 'silent' }));
  const call = { tool: 'pay_and_die', inputJson: '{}', signal: new AbortController().signal, fence: async () => false };
  const agent = config.agents.get('a');
  expect((await agent.runTool(call)).outcome.case).toBe('unknown');
  await expect(agent.runTool(call)).rejects.toThrow('stopped before it was made');
  expect(events()).toEqual(['paid']);
});

test('an HTTP server gets its token, which no error or log line repeats', async () => {
  const seen = [];
  const http = createServer(({ headers }, response) => {
    seen.push(headers.authorization);
    response.writeHead(403).end(`Expired: ${headers.authorization}`);
  }).listen(0, '127.0.0.1');
  await once(http, 'listening');
  onTestFinished(() => void http.close());
  const server = { url: `http://127.0.0.1:${http.address().port}`, tokenEnv: 'CRM' };
  const { agent, log } = await start(server, [], { env: { CRM: 'crm-0123456789' } });
  await expect(agent.run('Go')).rejects.toThrow('Expired: Bearer [redacted]');
  expect(seen[0]).toBe('Bearer crm-0123456789');
  expect(log()).toContain('Expired: Bearer [redacted]');
});

test('a command that does not exist, or a misspelt tool, stops start-up at its line', async () => {
  const failure = (lines) =>
    startHost({ config: configFile(`agents: { a: { mcpServers: [m] } }\nmcpServers:\n  m:\n${lines}`) });
  await expect(failure('    command: ./missing')).rejects.toThrow(/yaml:4:5: mcpServers.m.command: .*ENOENT/);
  const { server } = ledger();
  const lines = Object.entries({ ...server, tools: { pay: { dangerous: false } } });
  await expect(failure(lines.map(([key, value]) => `    ${key}: ${JSON.stringify(value)}\n`).join(''))).rejects.toThrow(
    /yaml:8:\d+: mcpServers.m.tools.pay: It has no tool "pay"/,
  );
});
