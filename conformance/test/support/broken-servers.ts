import { Code, ConnectError, createClient } from '@connectrpc/connect';
import { IfBusy, ModelContextService, StopReason } from '#proto';
import { bearer, connect } from '../../src/wire/connection.js';
import { collect } from '../../src/wire/inbox.js';
import { startProxy } from './proxy.js';

const eventOf = (frame) => (frame.kind.case === 'event' ? frame.kind.value.kind : {});
const eventFrame = (cursor, kind) => ({ cursor, kind: { case: 'event', value: { kind } } });

/** Replaces each frame of an RPC with those that `change` returns. */
const frames = (rpc, change) => ({
  async *[rpc](request, real) {
    for await (const frame of real[rpc](request)) yield* change(frame, eventOf(frame));
  },
});

/** Edits the requests of an RPC in place. */
const requests = (rpc, edit) => ({
  [rpc](request, real) {
    edit(request);
    return real[rpc](request);
  },
});

const tools = (traits) =>
  requests('runAgent', ({ settings }) => {
    for (const tool of settings.tools.tools) Object.assign(tool, traits);
  });

const fields = (rpc, values) => requests(rpc, (request) => Object.assign(request, values));

const resumingOffBy = (offset) => ({
  async *watchRun(request, real) {
    const [accepted, ...events] = await collect(real.watchRun({ runId: request.runId }));
    const at = events.findIndex(({ cursor }) => cursor === request.after);
    yield* [accepted, ...(request.after ? events.slice(at + 1 + offset) : events)];
  },
});

/** Puts a second proxy between the real host and the runner's adapter. */
const towardsAdapters = (fault, cleanUp) => ({
  async registerAdapter(request, real) {
    const proxy = await startProxy(request.url, fault);
    cleanUp(proxy.close);
    return real.registerAdapter({ ...request, url: proxy.url });
  },
});

/** Each is: the fault, the case that must catch it, that case's rule, what it was checking, and the breakage. */
export const brokenServers = [
  [
    'repeats the event at the cursor',
    'cursor/resume-after-every-replayed-event',
    'exact-resume',
    /events after cursor/,
    () => resumingOffBy(-1),
  ],
  [
    'skips the event after the cursor',
    'cursor/resume-after-every-replayed-event',
    'exact-resume',
    /events after cursor/,
    () => resumingOffBy(1),
  ],
  [
    'runs a denied tool',
    'decision/deny',
    'decisions',
    /dispatches/,
    () => fields('decidePermission', { approved: true, reason: '' }),
  ],
  [
    'runs dangerous tools by default',
    'permission/mode/default',
    'permission-modes',
    /tools dispatched/,
    () => tools({ dangerous: false }),
  ],
  [
    'repeats an effect after a takeover',
    'executor/takeover-never-repeats-an-effect',
    'executor-takeover',
    /dispatches/,
    () => tools({ idempotent: true }),
  ],
  [
    'runs every tool at once',
    'tools/one-at-a-time',
    'tool-order',
    /how many there have been/,
    () => tools({ readOnly: true }),
  ],
  [
    'checks no tool input',
    'tools/input-against-the-schema',
    'bad-calls',
    /dispatches/,
    () => tools({ inputSchemaJson: '' }),
  ],
  [
    'forgets request ids',
    'request-id/repeat-streams-the-same-run',
    'request-ids',
    /the run/,
    () => fields('runAgent', { requestId: '' }),
  ],
  [
    'queues without being asked',
    'busy/reject',
    'if-busy',
    /status/,
    () => fields('runAgent', { ifBusy: IfBusy.QUEUE }),
  ],
  [
    'takes one step too many',
    'stop/max-steps',
    'stop-max-steps',
    /steps/,
    () => requests('runAgent', ({ settings }) => settings.maxSteps++),
  ],
  [
    'prints tool output again',
    'tools/json-is-verbatim',
    'json-text',
    /output of tool_result/,
    () =>
      requests('submitToolResult', ({ outcome }) =>
        Object.assign(outcome, { value: JSON.stringify(JSON.parse(outcome.value)) }),
      ),
  ],
  [
    'leaves out step_end',
    'events/text',
    'event-order',
    /order of events/,
    () => frames('runAgent', (frame, event) => (event.case === 'stepEnd' ? [] : [frame])),
  ],
  [
    'replaces lost deltas in silence',
    'unknown/new-attempt-voids-deltas',
    'unknown-outcome',
    /end of the run/,
    () => frames('runAgent', (frame, event) => (event.case === 'stepStart' && event.value.attempt > 1 ? [] : [frame])),
  ],
  [
    'calls a truncated reply finished',
    'run-error/truncated',
    'run-errors',
    /how the run ended/,
    () =>
      frames('runAgent', (frame, event) => [
        event.case === 'error'
          ? eventFrame(frame.cursor, { case: 'done', value: { stopReason: StopReason.END_TURN } })
          : frame,
      ]),
  ],
  [
    'dispatches to watchers',
    'executor/watchers-get-no-dispatch',
    'executors',
    /watcher's dispatches/,
    () =>
      frames('watchRun', (frame, event) =>
        event.case === 'toolCall'
          ? [frame, { kind: { case: 'dispatch', value: { callId: event.value.id } } }]
          : [frame],
      ),
  ],
  [
    'asks again on a replay',
    'permission/waiting-is-not-replayed',
    'permission-requests',
    /waiting frames/,
    () =>
      frames('watchRun', (frame, event) =>
        event.case === 'permissionRequest'
          ? [frame, { kind: { case: 'waiting', value: { permissionRequest: event.value } } }]
          : [frame],
      ),
  ],
  ['only pretends to abort', 'abort/closes-open-calls', 'abort', /status/, () => ({ abortRun: async () => ({}) })],
  [
    'only pretends to delete',
    'delete/removes-runs-and-artifacts',
    'deletion',
    /status/,
    () => ({ deleteSession: async () => ({}) }),
  ],
  [
    'takes any result',
    'submit/before-the-dispatch',
    'submit-needs-dispatch',
    /status/,
    () => ({ submitToolResult: (request, real) => real.submitToolResult(request).catch(() => ({})) }),
  ],
  [
    'sends an artifact in one piece',
    'artifact/over-4-mib',
    'frame-size',
    /status/,
    () => ({
      async *readArtifact(request, real) {
        yield { data: Buffer.concat((await collect(real.readArtifact(request))).map(({ data }) => data)) };
      },
    }),
  ],
  [
    'sends errors without a detail',
    'not-found/run',
    'errors',
    /ErrorDetail/,
    () => ({ error: ({ rawMessage, code }) => new ConnectError(rawMessage, code) }),
  ],
  [
    'sends errors under one status',
    'not-found/run',
    'errors',
    /status/,
    () => ({ error: (error) => Object.assign(error, { code: Code.Internal }) }),
  ],
  [
    'lets anyone in',
    'auth/missing-token',
    'auth',
    /for AgentService\/RunAgent/,
    ({ token }) => ({ token: (sent) => sent ?? token }),
  ],
  ['has one tenant', 'tenants/runs', 'tenants', /status/, ({ token }) => ({ token: () => token })],
  [
    'sends again without a lookup',
    'lookup/found',
    'lookup-first',
    /sends/,
    ({ cleanUp }) =>
      towardsAdapters(
        { getInfo: async (request, real) => ({ info: { ...(await real.getInfo(request)).info, lookup: false } }) },
        cleanUp,
      ),
  ],
  [
    'retries under the same request id',
    'model/retries-overloaded',
    'retries',
    /distinct request ids/,
    ({ cleanUp }) => towardsAdapters(fields('send', { requestId: 'always-the-same' }), cleanUp),
  ],
  [
    'accepts unfenced content',
    'fence/unfenced-content-is-dropped',
    'host-fence',
    /how the run ended/,
    ({ cleanUp }) =>
      towardsAdapters(
        {
          async *send(request, real) {
            const { transport, close } = connect(new URL(request.context.url), 'connect');
            await createClient(ModelContextService, transport)
              .fence({}, { headers: bearer(request.context.token) })
              .finally(close);
            yield* real.send(request);
          },
        },
        cleanUp,
      ),
  ],
];
