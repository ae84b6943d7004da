import { inspect } from 'node:util';
import { createClient } from '@connectrpc/connect';
import { afterAll, describe, expect, test } from 'vitest';
import { AgentService, ModelContextService, ModelService, PermissionMode, RunState, Scope } from '#proto';
import { Credential, rootGrant } from '../../src/auth/credential.js';
import { authorize } from '../../src/rpc/access.js';
import { collect } from '../support/async.js';
import { startHost } from '../support/host.js';
import * as support from './support.js';

const { callMethod, codeOf, methods, mint, openUntil, refusalOf, scripted, transports } = support;

const host = await startHost({ agents: { help: support.hostAgent } });
afterAll(host.close);
const grpc = transports.grpc(host.url);

const ADMIN_ONLY = ['ListTokens', 'RevokeToken', 'RegisterAdapter', 'UnregisterAdapter'];
const FOR_SESSIONS = [
  ...['RunAgent', 'WatchRun', 'SubmitToolResult', 'DecidePermission', 'AbortRun', 'GetRun', 'ListRuns', 'Exchange'],
  ...['ReleaseRun', 'GetSession', 'ListMessages', 'ReadArtifact'],
];
const forCallers = methods.filter(({ parent }) => parent !== ModelContextService);
const inExchange = ['runAgent', 'watchRun', 'submitToolResult', 'decidePermission', 'abortRun', 'releaseRun'];

// What a tenant has: a live run that waits for a decision, an artifact and a schedule.
const PRIVATE = 'confidential';
const owner = await mint(host, { tenant: 'owner' });
const settings = scripted([{ toolCalls: [{ tool: 'pay' }] }], {
  tools: { tools: [{ name: 'pay' }] },
  permission: PermissionMode.ASK,
  approver: 'owner',
});
const live = await openUntil(owner.agents.runAgent({ prompt: PRIVATE, settings, executorId: 'one' }), 'waiting');
const { ref } = await owner.artifacts.putArtifact({ data: Buffer.from(PRIVATE), mediaType: 'image/png' });
const schedule = { name: 'nightly', agent: 'help', cron: '0 0 1 1 *', input: PRIVATE };
await owner.schedules.putSchedule({ schedule });
const real = { sessionId: live.sessionId, sha256: ref.sha256, name: 'nightly' };
const missing = { sessionId: `ses_${'0'.repeat(24)}`, sha256: '0'.repeat(64), name: 'absent' };

/** Fits every request, since a message takes only the fields that it has. */
const naming = ({ sessionId, sha256, name }) => ({
  ...{ sessionId, name, runId: `${sessionId}.1`, ref: { ...ref, sha256 } },
  ...{ callId: live.frame.permissionRequest.id, executorId: 'one', approved: true, prompt: 'Hello' },
  outcome: { case: 'outputJson', value: '1' },
});

/** Sends the request as its own RPC, or as the one call of an Exchange. */
async function answer(token, method, request, exchanged = false) {
  if (!exchanged) return callMethod(grpc, method, token, request).catch(refusalOf);
  const calls = [{ id: 1, request: { case: method.localName, value: request } }];
  const requests = (async function* () {
    yield { calls };
  })();
  const headers = { authorization: `Bearer ${token}` };
  const responses = await collect(createClient(AgentService, grpc).exchange(requests, { headers }));
  const { error } = responses.flatMap(({ replies }) => replies).at(-1);
  return { code: error?.detail.code, message: error?.message };
}

const calls = [
  ...forCallers.map((method) => ({ name: method.name, method, exchanged: false })),
  ...inExchange.map((name) => ({ name: `${name} in Exchange`, method: AgentService.method[name], exchanged: true })),
];

test('the list of calls in an Exchange is whole', () => {
  const [{ fields }] = AgentService.method.exchange.input.field.calls.message.oneofs;
  expect(fields.map(({ localName }) => localName).sort()).toEqual([...inExchange, 'cancel'].sort());
});

test('a method that the table lacks is refused, even to an admin', () => {
  expect(() => authorize(new Credential(rootGrant), ModelService.method.send)).toThrow('cannot call Send');
});

test.for(Object.keys(transports))('no RPC answers a missing or wrong token over %s', async (protocol) => {
  const transport = transports[protocol](host.url);
  for (const method of methods.filter(({ methodKind }) => protocol === 'grpc' || methodKind !== 'bidi_streaming')) {
    for (const token of ['', 'wrong', `fl_${'a'.repeat(32)}`]) {
      expect(await codeOf(callMethod(transport, method, token, naming(real))), method.name).toBe('unauthenticated');
    }
  }
});

test("a caller's token is no adapter's", async () => {
  for (const method of ModelContextService.methods) {
    expect(await codeOf(callMethod(grpc, method, host.token, naming(real)))).toBe('unauthenticated');
  }
});

describe('scopes', async () => {
  const { session } = await owner.sessions.createSession({ agent: 'help' });
  const browser = await mint(owner, { scope: Scope.SESSION, sessionId: session.id, canApprove: true });
  const backend = await mint(host, { tenant: 'backend' });
  const request = (sessionId) => ({ ...naming({ ...missing, sessionId }), token: { scope: Scope.SESSION } });

  test.for(calls)('$name', async ({ method, exchanged }) => {
    const forbidden = async ({ token }, sessionId) =>
      (await answer(token, method, request(sessionId), exchanged)).code === 'forbidden';
    expect(await forbidden(backend, session.id)).toBe(ADMIN_ONLY.includes(method.name));
    expect(await forbidden(browser, session.id)).toBe(!FOR_SESSIONS.includes(method.name));
    expect(await forbidden(browser, live.sessionId)).toBe(!['Exchange', 'ReadArtifact'].includes(method.name));
  });
});

describe("another tenant's ids", async () => {
  const stranger = await mint(host, { tenant: 'stranger' });
  const namesAnId = ({ input }) => ['sessionId', 'runId', 'ref', 'name'].some((field) => field in input.field);
  const masked = (reply, ids) =>
    Object.values(ids).reduce((text, id) => text.replaceAll(id, 'ID'), inspect(reply, { depth: null }));

  test.for(calls)('look like missing ones to $name', async ({ method, exchanged }) => {
    const reply = await answer(stranger.token, method, naming(real), exchanged);
    expect(inspect(reply, { depth: null })).not.toContain(PRIVATE);
    if (!namesAnId(method)) return expect(masked(reply, real)).toBe(inspect(reply, { depth: null }));
    const absent = await answer(stranger.token, method, naming(missing), exchanged);
    expect(masked(reply, real)).toBe(masked(absent, missing));
  });

  test('can be taken as its own without reaching the original', async () => {
    const { session } = await stranger.sessions.importSession({
      session: { id: live.sessionId, settings: scripted() },
    });
    expect(session).toMatchObject({ id: live.sessionId, turns: 0 });
    await stranger.schedules.putSchedule({ schedule: { ...schedule, input: 'Mine' } });
    await stranger.sessions.deleteSession(live);
  });

  test('and their owner still has everything', async () => {
    expect((await owner.agents.getRun(live)).run).toMatchObject({ state: RunState.WAITING, title: PRIVATE });
    expect((await owner.schedules.getSchedule(real)).schedule.input).toBe(PRIVATE);
    expect(Buffer.from((await collect(owner.artifacts.readArtifact({ ref })))[0].data).toString()).toBe(PRIVATE);
    await owner.agents.abortRun(live);
    expect((await collect(live.rest)).at(-1).kind.value.kind.case).toBe('done');
  });
});
