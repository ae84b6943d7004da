// What docs/operations.md tells an operator to do. Needs Postgres and openssl.
import { execFile, execFileSync } from 'node:child_process';
import { chmodSync, chownSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { Agent, connect } from '#client';
import { PermissionMode } from '#proto';
import { freshDatabase, scratchFolder } from '../support/databases.js';
import { postgresBin, sql, startPostgres, unprivileged } from '../support/postgres.js';
import { cli, startServer } from '../support/process.js';
import { codeOf, metric, mint, openUntil, scripted, transports } from './support.js';

const exec = promisify(execFile);

async function serve(env, args = []) {
  const server = await startServer({ env, args });
  onTestFinished(() => server.stop());
  return server;
}

const keys = mkdtempSync(join(tmpdir(), 'fenceline-keys-'));
afterAll(() => rmSync(keys, { recursive: true }));
const [key, cert] = [join(keys, 'key.pem'), join(keys, 'cert.pem')];
const names = 'subjectAltName=DNS:localhost,IP:127.0.0.1';
const request = `req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext ${names}`;
execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });
chmodSync(key, 0o600);
if (unprivileged) for (const path of [keys, key]) chownSync(path, unprivileged.uid, unprivileged.gid);

test('a dump restored on another Postgres resumes a waiting run, with the same token', async () => {
  const env = await freshDatabase('postgres');
  const first = await serve(env);
  const caller = await mint(first, { tenant: 'acme' });
  const settings = scripted([{ toolCalls: [{ tool: 'refund' }] }], {
    tools: { tools: [{ name: 'refund' }] },
    permission: PermissionMode.ASK,
    approver: 'finance',
  });
  const { runId, frame } = await openUntil(caller.agents.runAgent({ prompt: 'Go', settings }), 'waiting');
  const dump = join(scratchFolder(), 'fenceline.dump');
  await exec(join(postgresBin, 'pg_dump'), ['-Fc', '-n', 'fenceline', '-f', dump, env.FENCELINE_DATABASE_URL]);
  await first.stop();
  expect(execFileSync(join(postgresBin, 'pg_restore'), ['-f', '-', dump]).includes(caller.token)).toBe(false);

  const elsewhere = await startPostgres();
  onTestFinished(elsewhere.remove);
  await exec(join(postgresBin, 'pg_restore'), ['--no-owner', '--single-transaction', '-d', elsewhere.url, dump]);
  const { url } = await serve({ FENCELINE_DATABASE_URL: elsewhere.url });
  const tools = [{ name: 'refund', handler: () => 'Refunded' }];
  const agent = new Agent({ url, token: caller.token, model: 'scripted', tools });
  await agent.decide(runId, frame.permissionRequest.id, { approved: true });
  expect(await agent.attach(runId)).toMatchObject({ text: 'Refunded', stopReason: 'end_turn' });
});

test('a server speaks TLS to callers and to Postgres, and checks the certificate of Postgres', async () => {
  const postgres = await startPostgres(['ssl=on', `ssl_cert_file=${cert}`, `ssl_key_file=${key}`]);
  onTestFinished(postgres.remove);
  const verified = `${postgres.url.replace('127.0.0.1', 'localhost')}?sslmode=verify-full`;
  await expect(serve({ FENCELINE_DATABASE_URL: verified })).rejects.toThrow('self-signed certificate');
  const env = { FENCELINE_DATABASE_URL: `${verified}&sslrootcert=${cert}` };
  await expect(serve(env, ['--tls-cert', cert])).rejects.toThrow('needs both');
  await expect(serve(env, ['--tls-cert', key, '--tls-key', cert])).rejects.toThrow('not a matching PEM pair');

  const { url, token } = await serve(env, ['--tls-cert', cert, '--tls-key', key]);
  for (const transport of Object.values(transports)) {
    const agent = new Agent({
      transport: transport(url, { nodeOptions: { ca: readFileSync(cert) } }),
      token,
      model: 'scripted',
    });
    expect((await agent.run('Hello')).text).toBe('Hello');
  }
  const trusting = { FENCELINE_URL: url, FENCELINE_TOKEN: token, NODE_EXTRA_CA_CERTS: cert };
  const running = exec(process.execPath, [cli, 'run', 'Hello'], { env: trusting });
  running.child.stdin.end();
  expect((await running).stdout).toBe('Hello\n');
  await expect(fetch(`${url.replace('https', 'http')}/healthz`)).rejects.toThrow();
  const ssl =
    "select distinct ssl from pg_stat_ssl join pg_stat_activity using (pid) where application_name = 'fenceline'";
  expect(await sql(postgres.url, ssl)).toEqual([{ ssl: true }]);
});

test('the CLI makes, lists and revokes a token, and the plain log says who did', async () => {
  const server = await serve({ ...(await freshDatabase()), FENCELINE_LOG_FORMAT: 'text' });
  const env = { FENCELINE_URL: server.url, FENCELINE_TOKEN: server.token };
  const tokens = async (...args) => (await exec(process.execPath, [cli, 'tokens', ...args], { env })).stdout.trim();
  const token = await tokens('create', '--tenant', 'acme', '--name', 'backend', '--expires-in', '30d');
  const { host } = connect({ url: server.url, token });
  expect(await codeOf(host.listModels({}))).toBe('ok');
  const [, id] = /^(tok_\w+) +acme +run +20\S+Z +backend$/m.exec(await tokens('list'));
  await tokens('revoke', id);
  expect(await codeOf(host.listModels({}))).toBe('unauthenticated');
  await expect(tokens('revoke', id)).rejects.toThrow('There is no token');
  expect(server.output()).toMatch(new RegExp(`^\\d\\d:\\d\\d:\\d\\d INFO  Token revoked tokenId=${id} by=root$`, 'm'));
  expect(server.output()).not.toContain(token);
});

test.for([true, false])(
  'at ten times its limit a node sheds, finishes what it took, and recovers (exchange: %s)',
  async (exchange) => {
    const USUAL = 50;
    const config = join(scratchFolder(), 'fenceline.yaml');
    writeFileSync(config, `limits: { runsPerNode: ${USUAL} }`);
    const server = await serve({ ...(await freshDatabase()), FENCELINE_LOG_LEVEL: 'warn' }, ['--config', config]);
    let gate = Promise.resolve();
    const agent = new Agent({
      ...server.connection,
      exchange,
      model: 'scripted',
      params: { script: [{ toolCalls: [{ tool: 'work' }] }] },
      tools: [{ name: 'work', handler: () => gate.then(() => 'Worked') }],
    });
    const ends = [];
    const start = (length) =>
      Promise.all(
        Array.from({ length }, () =>
          agent.run('Go').then(
            ({ text }) => ends.push(text),
            (error) => ends.push(`${error.code} ${error.retryAfterMs}`),
          ),
        ),
      );

    let open = () => {};
    gate = new Promise((resolve) => (open = resolve));
    const flood = start(10 * USUAL);
    const reaches = (series, least) =>
      expect.poll(() => metric(server, series), { timeout: 120_000, interval: 250 }).toBeGreaterThanOrEqual(least);
    await reaches('fenceline_refusals_total{code="overloaded",limit="runsPerNode"}', 9 * USUAL);
    await reaches('fenceline_runs', USUAL);
    expect(await metric(server, 'fenceline_runs')).toBe(USUAL);
    open();
    await flood;
    // A caller whose first try was not answered keeps trying, so on a slow machine more get in afterwards.
    expect(ends.filter((end) => end === 'Worked').length).toBeGreaterThanOrEqual(USUAL);
    expect(new Set(ends.splice(0))).toEqual(new Set(['overloaded 1000', 'Worked']));
    await start(USUAL);
    expect(ends).toEqual(Array(USUAL).fill('Worked'));
  },
);
