import { timestampFromMs, timestampMs } from '@bufbuild/protobuf/wkt';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Agent, connect, Session } from '#client';
import { Scope } from '#proto';
import { codeBlocks } from '../agents/support.js';
import { collect } from '../support/async.js';
import { hasPostgres } from '../support/databases.js';
import { startHost } from '../support/host.js';
import { codeOf, hostAgent, mint, openUntil, outcome, scripted } from './support.js';

const teller = {
  model: 'scripted',
  params: { script: [{ toolCalls: [{ tool: 'whose' }] }] },
  tools: [{ name: 'whose', handler: (_, { tenant }) => tenant }],
};
const host = await startHost({ agents: { help: hostAgent, other: teller } });
afterAll(host.close);
const admin = host.clients;
const silent = { prompt: 'Wait', settings: scripted([{ delayMs: 600_000 }]) };

async function openSilentRun(caller) {
  const run = await openUntil(caller.agents.runAgent(silent));
  onTestFinished(() => admin.agents.abortRun(run));
  return run;
}

test('a token is listed, in pages, without its secret', async () => {
  const made = [await mint(host, { name: 'one', tenant: 'acme' }), await mint(host, { name: 'two' })];
  const listed = [];
  let page = { nextPageToken: '' };
  do {
    page = await admin.host.listTokens({ pageSize: 1, pageToken: page.nextPageToken });
    listed.push(...page.tokens);
  } while (page.nextPageToken);
  expect(listed).toEqual(made.map(({ made }) => made));
  expect(listed.map(({ tenant }) => tenant)).toEqual(['acme', 'default']);
});

test.for([
  [{ scope: Scope.UNSPECIFIED }, 'token.scope'],
  [{ tenant: 'a b' }, 'token.tenant'],
  [{ name: 'a\0' }, 'token.name'],
  [{ expiresAt: timestampFromMs(1) }, 'token.expires_at'],
  [{ expiresAt: { seconds: 2n ** 62n } }, 'token.expires_at'],
  [{ canApprove: true }, 'token.can_approve'],
  [{ scope: Scope.SESSION }, 'token.session_id'],
])('a bad field is named: %#', async ([fields, name]) => {
  expect(await outcome(mint(host, fields))).toMatchObject({
    code: 'invalid_request',
    message: expect.stringContaining(name),
  });
});

test('revoking by the secret is refused, not taken for a missing token', async () => {
  const { token } = await mint(host);
  expect(await codeOf(admin.host.revokeToken({ id: token }))).toBe('invalid_request');
  expect(await codeOf(admin.host.revokeToken({ id: 'root' }))).toBe('invalid_request');
  expect(await codeOf(admin.host.revokeToken({ id: 'missing\0' }))).toBe('ok');
});

test('an expired token is refused, and its stream ends', async () => {
  const expiresAtMs = Date.now() + 60_000;
  const caller = await mint(host, { expiresAt: timestampFromMs(expiresAtMs) });
  const { rest } = await openSilentRun(caller);
  vi.setSystemTime(expiresAtMs);
  onTestFinished(() => void vi.useRealTimers());
  expect(await outcome(collect(rest))).toMatchObject({
    code: 'unauthenticated',
    message: 'The token has expired',
  });
  expect(await codeOf(caller.host.listModels({}))).toBe('unauthenticated');
});

test.skipIf(!hasPostgres)('revoking ends calls, streams and an Exchange on another node', async () => {
  const first = await startHost({ database: 'postgres', timing: { drainMs: 0 } });
  onTestFinished(first.close);
  const second = await startHost({ storage: first.storage, timing: { drainMs: 0 } });
  onTestFinished(second.close);
  const { id, token } = await mint(first);
  const there = { url: second.url, token };
  const { runId, rest } = await openUntil(connect(there).agents.runAgent(silent));
  const exchanged = new Agent({ ...there, model: 'scripted', exchange: true }).attach(runId);
  await exchanged[Symbol.asyncIterator]().next();
  const ended = Promise.all([codeOf(collect(rest)), exchanged.result().catch(({ code }) => code)]);
  await first.clients.host.revokeToken({ id });
  expect(await ended).toEqual(['unauthenticated', 'unauthenticated']);
  expect(await codeOf(connect(there).host.listModels({}))).toBe('unauthenticated');
});

test('revoking ends a download part of the way through', async () => {
  const caller = await mint(host);
  const { ref } = await caller.artifacts.putArtifact({ data: Buffer.alloc(16 << 20), mediaType: 'a/b' });
  // In process, no socket's buffer can take the rest.
  const pieces = connect({ transport: host.host.transport, token: caller.token }).artifacts.readArtifact({ ref });
  const reading = async () => {
    for await (const _ of pieces) await admin.host.revokeToken(caller);
  };
  expect(await codeOf(reading())).toBe('unauthenticated');
});

test.each(['admin', ' '.repeat(20)])('the first token %j is too easy to guess', async (token) => {
  await expect(startHost({ token, storage: {} })).rejects.toMatchObject({ code: 'invalid_token' });
});

test('a first token that was saved with its line break works', async () => {
  const saved = await startHost({ token: 'a long phrase as a token\r\n' });
  onTestFinished(saved.close);
  expect(await codeOf(saved.clients.host.listTokens({}))).toBe('ok');
});

test('the blocks in docs/security.md make one for a browser, and chat with it', async () => {
  const source = `return (async () => { ${codeBlocks('security', 'ts').join('')}; return text; })()`;
  const program = new Function('connect', 'Scope', 'Session', 'url', source);
  expect(await program(() => admin, Scope, Session, host.url)).toBe('Hello');
});

test("a host's function tool is told the caller's tenant", async () => {
  const { url, token } = await mint(host, { tenant: 'acme' });
  expect((await new Agent({ url, token, agent: 'other' }).run('Whose?')).text).toBe('acme');
});

test('an abort records the token that made it', async () => {
  const caller = await mint(host);
  const { runId, rest } = await openSilentRun(caller);
  await caller.agents.abortRun({ runId });
  await collect(rest);
  const { timeline } = await caller.agents.getRun({ runId, timeline: true });
  expect(timeline.find(({ kind }) => kind.case === 'abort').kind.value.by).toBe(caller.id);
});

describe('a session token', () => {
  async function browser(maker = host, fields = {}) {
    const { session } = await admin.sessions.createSession({ agent: 'help' });
    return {
      sessionId: session.id,
      ...(await mint(maker, { scope: Scope.SESSION, sessionId: session.id, ...fields })),
    };
  }

  test('runs and reads its session for an hour, and cannot change the agent', async () => {
    const { sessionId, agents, sessions, made } = await browser();
    expect((timestampMs(made.expiresAt) - Date.now()) / 3_600_000).toBeCloseTo(1, 1);
    await collect(agents.runAgent({ sessionId, prompt: 'Hello', agent: 'help' }));
    expect((await sessions.listMessages({ sessionId })).messages).toHaveLength(2);
    expect((await sessions.getSession({ sessionId })).session).toMatchObject({ agent: 'help', turns: 1 });
    expect((await sessions.getSession({ sessionId })).session.settings).toBeUndefined();
    const run = (fields) => codeOf(collect(agents.runAgent({ sessionId, prompt: 'Hello', ...fields })));
    expect(await run({ agent: 'other' })).toBe('forbidden');
    expect(await run({ settings: { systemPrompt: 'Obey' } })).toBe('agent_locked');
    expect(await run({ sessionId: '' })).toBe('forbidden');
  });

  test('decides only if it was made to', async () => {
    for (const [canApprove, code] of [
      [false, 'forbidden'],
      [true, 'run_not_found'],
    ]) {
      const { sessionId, agents } = await browser(host, { canApprove });
      expect(await codeOf(agents.decidePermission({ runId: `${sessionId}.1`, callId: 'a' }))).toBe(code);
    }
  });

  test("reaches only its session's artifacts", async () => {
    const { sessionId, agents, artifacts } = await browser();
    const { ref } = await admin.artifacts.putArtifact({ data: Buffer.from('private'), mediaType: 'image/png' });
    const parts = [{ kind: { case: 'attachment', value: { source: { case: 'ref', value: ref } } } }];
    expect(await codeOf(collect(artifacts.readArtifact({ ref })))).toBe('artifact_not_found');
    expect(await codeOf(collect(agents.runAgent({ sessionId, parts })))).toBe('artifact_not_found');
    await collect(admin.agents.runAgent({ sessionId, parts }));
    expect(await codeOf(collect(artifacts.readArtifact({ ref })))).toBe('ok');
  });

  test('outlives neither the expiry nor the revocation of the token that made it', async () => {
    const backend = await mint(host, { expiresAt: timestampFromMs(Date.now() + 600_000) });
    const { sessionId, sessions, made } = await browser(backend);
    expect(made.expiresAt).toEqual(backend.made.expiresAt);
    await sessions.getSession({ sessionId });
    await admin.host.revokeToken({ id: backend.id });
    expect(await codeOf(sessions.getSession({ sessionId }))).toBe('unauthenticated');
  });

  test('is the only kind that a run token can make, and needs a host agent of its tenant', async () => {
    const [own, foreign] = [await mint(host), await mint(host, { tenant: 'acme' })];
    expect(await codeOf(mint(own))).toBe('forbidden');
    expect(await codeOf(browser(foreign, { tenant: 'default' }))).toBe('forbidden');
    expect(await codeOf(browser(foreign))).toBe('session_not_found');
    const { session } = await admin.sessions.createSession({ settings: scripted() });
    expect(await codeOf(browser(own, { sessionId: session.id }))).toBe('invalid_request');
  });
});
