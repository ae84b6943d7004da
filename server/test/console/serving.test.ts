import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { pino } from 'pino';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { connect } from '#client';
import { Scope } from '#proto';
import { packagePath } from '../../src/package-path.js';
import { openEmbedded } from '../../src/store/embedded.js';
import { migrate } from '../../src/store/migrate.js';
import { openPostgres } from '../../src/store/postgres.js';
import { insertCode, takeCode } from '../../src/store/sign-in-codes.js';
import { freshDatabase } from '../support/databases.js';
import { startHost, type TestHost } from '../support/host.js';

const log = [];
let node: TestHost;
beforeAll(async () => {
  node = await startHost({ logger: pino({}, { write: (line) => log.push(JSON.parse(line)) }) });
});
afterAll(() => node.close());

const post = (name: string, bearer: string) =>
  fetch(`${node.url}/console/${name}`, { method: 'POST', headers: { authorization: `Bearer ${bearer}` } });
const newCode = async () => new URL(await node.host.consoleLink(node.url)).hash.replace('#code=', '');
const listRuns = (token: string) => connect({ url: node.url, token }).agents.listRuns({});

test('a code is traded once, for a token of scope run that expires', async () => {
  const code = await newCode();
  await expect(listRuns(code)).rejects.toThrow(/unauthenticated/);
  const answers = await Promise.all([1, 2, 3, 4, 5].map(() => post('sign-in', code)));
  expect(answers.map(({ status }) => status).sort()).toEqual([200, 401, 401, 401, 401]);
  const token = await answers.find(({ ok }) => ok).text();
  await listRuns(token);
  const { tokens } = await node.clients.host.listTokens({});
  expect(tokens).toMatchObject([{ name: 'console', scope: Scope.RUN }]);
  expect(Number(tokens[0].expiresAt.seconds) - Date.now() / 1000).toBeLessThanOrEqual(12 * 3600);

  await post('sign-out', token);
  await expect.poll(() => listRuns(token).catch(String), { timeout: 20_000 }).toMatch(/revoked/);
});

test('nothing else is a code, and signing out leaves a pasted token alone', async () => {
  for (const wrong of ['', 'x'.repeat(32), node.token]) expect((await post('sign-in', wrong)).status).toBe(401);
  const { secret, token } = await node.clients.host.createToken({ token: { name: 'backend', scope: Scope.RUN } });
  await post('sign-out', secret);
  expect((await node.clients.host.listTokens({})).tokens).toContainEqual(token);
});

test('only an admin token gets a link', async () => {
  const { secret } = await node.clients.host.createToken({ token: { scope: Scope.RUN } });
  const answers = await Promise.all(['', await newCode(), secret, node.token].map((bearer) => post('link', bearer)));
  expect(answers.map(({ status }) => status)).toEqual([401, 401, 403, 200]);
});

test('the log names the admin token that asked for a link', async () => {
  const { secret, token } = await node.clients.host.createToken({ token: { scope: Scope.ADMIN } });
  await post('link', secret);
  expect(log).toContainEqual(expect.objectContaining({ msg: 'Console link created', by: token.id }));
});

test('an old code is refused', async () => {
  const { FENCELINE_DATABASE_URL: url, FENCELINE_HOME } = await freshDatabase();
  const database = url ? openPostgres({ url, listenUrl: url }) : await openEmbedded(FENCELINE_HOME);
  await migrate(database);
  await insertCode(database, 'fresh', 60_000);
  await insertCode(database, 'old', 1);
  await sleep(10);
  expect([await takeCode(database, 'old'), await takeCode(database, 'fresh')]).toEqual([false, true]);
  await database.close();
});

test.for(['/', '/console', '/console/sessions/abc?turn=2', '/console/..%2f..%2fpackage.json'])(
  '%s leads to the page, under a strict policy',
  async (path) => {
    const response = await fetch(node.url + path);
    expect(await response.text()).toContain('<div id="root">');
    const policy = response.headers.get('content-security-policy');
    expect(policy.split('; ')).toEqual(
      expect.arrayContaining(["default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"]),
    );
    expect(policy).not.toMatch(/unsafe|https?:|\*/);
  },
);

test('all the files come to under 200 KB gzipped, and are sent once', async () => {
  let bytes = 0;
  for (const name of readdirSync(packagePath('dist/console'))) {
    const url = `${node.url}/console/${name}`;
    const response = await fetch(url);
    expect(response.headers.get('content-encoding')).toBe('gzip');
    bytes += gzipSync(await response.arrayBuffer()).length;
    expect((await fetch(url, { headers: { 'if-none-match': response.headers.get('etag') } })).status).toBe(304);
  }
  expect(bytes).toBeGreaterThan(50_000);
  expect(bytes).toBeLessThan(200_000);
});
