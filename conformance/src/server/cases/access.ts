import { Readable } from 'node:stream';
import type { DescMethod, DescMethodStreaming, DescMethodUnary } from '@bufbuild/protobuf';
import {
  AgentService,
  ArtifactService,
  HostService,
  ModelContextService,
  ScheduleService,
  SessionService,
} from '#proto';
import { Mismatch } from '../../runner/case.js';
import { equal, like } from '../../runner/expect.js';
import { refPart, unique, uniquePng } from '../../wire/content.js';
import { collect } from '../../wire/inbox.js';
import { rpcName } from '../../wire/traced.js';
import type { Caller } from '../caller.js';
import { refused } from '../error-codes.js';
import type { ServerCase } from '../rig.js';
import { oneCall, toWire } from '../script.js';
import { asking } from './permissions.js';

const services = [AgentService, SessionService, ArtifactService, ScheduleService, HostService, ModelContextService];

/** The request is one that would do no harm if a server wrongly let it in. */
async function call({ transport, label }: Caller, method: DescMethod): Promise<unknown> {
  const request = { metadata: label, settings: toWire({}) };
  if (method.methodKind === 'unary')
    return transport.unary(method as DescMethodUnary, undefined, undefined, {}, request);
  const input = Readable.from([request]);
  return collect((await transport.stream(method as DescMethodStreaming, undefined, undefined, {}, input)).message);
}

export const accessCases: ServerCase[] = [
  ...Object.entries({ 'missing-token': undefined, 'wrong-token': 'conformance-wrong-token' }).map(
    ([name, token]): ServerCase => ({
      name: `auth/${name}`,
      rule: 'auth',
      async run(t) {
        for (const method of services.flatMap(({ methods }) => methods)) {
          if (method.methodKind === 'bidi_streaming' && t.protocol !== 'grpc') continue;
          await refused(call(t.as(token), method), 'unauthenticated').catch((error: unknown) => {
            if (error instanceof Mismatch) error.message += `, for ${rpcName(method)}`;
            throw error;
          });
        }
      },
    }),
  ),
  {
    name: 'auth/a-callers-token-is-no-grant',
    rule: 'grants',
    async run(t) {
      await refused(call(t, ModelContextService.method.fence), 'unauthenticated');
    },
  },
  {
    name: 'tenants/sessions',
    rule: 'tenants',
    async run(t) {
      const other = t.otherTenant();
      const { sessionId } = (await t.run()).ids;
      await refused(other.getSession(sessionId), 'session_not_found');
      await refused(other.messages(sessionId), 'session_not_found');
      await refused(other.start({}, { sessionId }).accepted(), 'session_not_found');
      await refused(other.sessions.forkSession({ sessionId, metadata: t.label }), 'session_not_found');
      await refused(collect(other.sessions.exportSession({ sessionId })), 'session_not_found');
      equal('sessions listed', await other.ownSessions(), []);
      await other.sessions.deleteSession({ sessionId });
      like('the session', await t.getSession(sessionId), { turns: 1 });
    },
  },
  {
    name: 'tenants/runs',
    rule: 'tenants',
    async run(t) {
      const other = t.otherTenant();
      const stream = t.start(asking);
      const { id } = await stream.asked();
      const { runId, sessionId } = stream.ids;
      await refused(other.getRun(runId), 'run_not_found');
      await refused(other.watch(runId, { executorId: unique() }).accepted(), 'run_not_found');
      await refused(other.decide(stream, id), 'run_not_found');
      await refused(other.submit(stream, id), 'run_not_found');
      await refused(other.abort(stream), 'run_not_found');
      await refused(other.agents.releaseRun({ runId, executorId: t.executorId }), 'run_not_found');
      equal('runs listed', (await other.agents.listRuns({ sessionId })).runs, []);
      await (await t.serve(stream)).endsWith('done END_TURN');
    },
  },
  {
    name: 'tenants/artifacts',
    rule: 'tenants',
    async run(t) {
      const other = t.otherTenant();
      const ref = await t.put(uniquePng(), 'image/png');
      await t.run({}, { parts: [refPart(ref)] });
      await refused(other.read(ref), 'artifact_not_found');
      await refused(other.start({}, { parts: [refPart(ref)] }).accepted(), 'artifact_not_found');
    },
  },
  {
    name: 'tenants/request-ids',
    rule: 'tenants',
    async run(t) {
      const other = t.otherTenant();
      const requestId = unique();
      await t.run(oneCall(), { requestId });
      equal("the other tenant's dispatches", (await other.run(oneCall(), { requestId })).dispatches.length, 1);
    },
  },
];
