import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import * as proto from '#proto';
import { statuses } from '../src/server/error-codes.js';
import { openServerSuite } from '../src/server/suite.js';
import { rpcName } from '../src/wire/traced.js';
import { brokenServers } from './support/broken-servers.js';
import { AGENT, startDeployment } from './support/deployment.js';
import { startProxy } from './support/proxy.js';
import { problems, runSuite } from './support/run.js';

let deployment: Awaited<ReturnType<typeof startDeployment>>;
beforeAll(async () => {
  deployment = await startDeployment();
});
afterAll(() => deployment.stop());

async function check(url, globs) {
  const { token, secondToken } = deployment;
  const target = {
    url: new URL(url),
    token,
    secondToken,
    agent: AGENT,
    protocols: ['grpc'],
    host: '127.0.0.1',
    port: 0,
  };
  return runSuite(await openServerSuite(target), globs, { concurrency: 16 });
}

describe('our server, over gRPC', () => {
  let results: Awaited<ReturnType<typeof check>>;
  beforeAll(async () => {
    results = await check(deployment.url);
  });

  /** The lines of passing cases' traces. The auth cases call everything, so they would prove nothing. */
  const wire = (direction) =>
    results
      .filter(({ name, status }) => status === 'passed' && !name.startsWith('auth/'))
      .flatMap(({ trace }) => trace.entries.filter((entry) => entry.direction === direction))
      .map(
        ({ call, body }) =>
          `${call} ${JSON.stringify(body(), (_key, value) => (typeof value === 'bigint' ? 0 : value))}`,
      );
  const missing = (lines, wanted) => wanted.filter((text) => !lines.some((line) => line.includes(text)));
  const namesOf = (schema) => schema.values.slice(1).map(({ name }) => name);

  test('passes over 100 distinct cases, and skips only those for several nodes', () => {
    expect(problems(results)).toEqual([]);
    expect(results.filter(({ status }) => status === 'passed').length).toBeGreaterThan(100);
    for (const { status, message } of results) if (status !== 'passed') expect(message).toContain('--node');
  });

  test('the cases reach every RPC', () => {
    const methods = Object.values(proto).flatMap((value) => (value.kind === 'service' ? value.methods : []));
    expect(methods.length).toBeGreaterThan(30);
    expect(missing(wire('<'), methods.map(rpcName))).toEqual([]);
  });

  test('the cases reach every kind of frame and event, stop reason and error code', () => {
    const kinds = (schema) => schema.oneofs[0].fields.map(({ jsonName }) => `"${jsonName}":{`);
    const wanted = [
      ...kinds(proto.RunFrameSchema),
      ...kinds(proto.AgentEventSchema).map((kind) => `"event":{${kind}`),
      ...namesOf(proto.StopReasonSchema),
      ...Object.keys(statuses).map((code) => ` ${code}: `),
    ];
    expect(missing(wire('<'), wanted)).toEqual([]);
  });

  test('the cases reach every rejection reason and permission mode', () => {
    const wanted = [...namesOf(proto.RejectionReasonSchema), ...namesOf(proto.PermissionModeSchema)];
    expect(
      missing(
        wire('>'),
        wanted.map((name) => `"${name}"`),
      ),
    ).toEqual([]);
  });

  test('nothing is left behind, and nothing was logged as an error', async () => {
    const { client, loggedErrors } = deployment;
    expect((await client(proto.SessionService).listSessions({})).sessions).toEqual([]);
    expect((await client(proto.ScheduleService).listSchedules({})).schedules).toEqual([]);
    expect((await client(proto.HostService).listModels({})).models.map(({ name }) => name)).toEqual(['scripted']);
    const { tokens } = await client(proto.HostService).listTokens({});
    expect(tokens.filter(({ name }) => name.startsWith('conformance'))).toEqual([]);
    expect(loggedErrors()).toEqual([]);
  });
});

async function checkThroughProxy(breakage, globs) {
  const cleanups = [];
  const proxy = await startProxy(
    deployment.url,
    breakage({ token: deployment.token, cleanUp: (close) => cleanups.push(close) }),
  );
  try {
    return await check(proxy.url, globs);
  } finally {
    for (const close of [proxy.close, ...cleanups]) await close();
  }
}

describe('a broken server is caught by the case for its rule', () => {
  test('a proxy that breaks nothing passes those cases', async () => {
    const results = await checkThroughProxy(
      () => ({}),
      brokenServers.map(([, name]) => name),
    );
    expect(problems(results)).toEqual([]);
  });

  test.concurrent.each(brokenServers)('it %s: %s', async (_fault, name, rule, message, breakage) => {
    expect(await checkThroughProxy(breakage, [name])).toMatchObject([
      { status: 'failed', rule, message: expect.stringMatching(message) },
    ]);
  });
});

test("the cleanup spares other people's sessions, even if the server ignores the filter", async () => {
  const sessions = deployment.client(proto.SessionService);
  const { session } = await sessions.createSession({ settings: { model: 'scripted' } });
  const unfiltered = { listSessions: (request, real) => real.listSessions({ ...request, metadata: {} }) };
  expect(await checkThroughProxy(() => unfiltered, ['events/text'])).toMatchObject([{ status: 'passed' }]);
  expect((await sessions.getSession({ sessionId: session.id })).session).toEqual(session);
});
