import { PermissionMode, Risk, RunState } from '#proto';
import { contains, equal, like } from '../../runner/expect.js';
import { unique } from '../../wire/content.js';
import { refused } from '../error-codes.js';
import type { ServerCase } from '../rig.js';
import { calls, oneCall, type Settings } from '../script.js';

const tools = [
  { name: 'read', readOnly: true },
  { name: 'write', risk: Risk.MEDIUM },
  { name: 'dangerous', dangerous: true },
  { name: 'high_risk', risk: Risk.HIGH },
  { name: 'dangerous_read', readOnly: true, dangerous: true },
];
const names = tools.map(({ name }) => name);

/** Every request is denied here, so `runs` lists what runs unasked. */
const modes = {
  default: { permission: undefined, runs: ['read', 'write'], asks: [] },
  auto: { permission: PermissionMode.AUTO, runs: ['read', 'write'], asks: [] },
  readonly: { permission: PermissionMode.READONLY, runs: ['read'], asks: [] },
  ask: { permission: PermissionMode.ASK, runs: ['read'], asks: names.slice(1) },
  'ask-all': { permission: PermissionMode.ASK_ALL, runs: [], asks: names },
};

export const asking: Settings = { ...oneCall(), permission: PermissionMode.ASK_ALL, approver: 'conformance' };

export const permissionCases: ServerCase[] = [
  ...Object.entries(modes).map(
    ([mode, { permission, runs, asks }]): ServerCase => ({
      name: `permission/mode/${mode}`,
      rule: 'permission-modes',
      async run(t) {
        const settings = { ...asking, permission, tools, script: [calls(...names), { text: 'Finished.' }] };
        const run = await t.run(settings, {}, { decide: () => ({ approved: false }) });
        const toolsOf = (items: readonly { tool: string }[]): string[] => items.map(({ tool }) => tool);
        equal<readonly string[]>('the tools dispatched', toolsOf(run.dispatches), runs);
        equal<readonly string[]>('the tools asked about', toolsOf(run.all('permissionRequest')), asks);
        const denied = run.all('toolError').filter(({ error }) => error?.code === 'permission_denied');
        equal(
          'the tools denied',
          toolsOf(denied).sort(),
          names.filter((name) => !(runs as string[]).includes(name)).sort(),
        );
        await run.endsWith('done PERMISSION_DENIED');
      },
    }),
  ),
  {
    name: 'permission/request',
    rule: 'permission-requests',
    async run(t) {
      const script = [{ toolCalls: [{ tool: 'act', inputJson: '{"order":7}' }] }];
      const stream = t.start({ ...asking, script, tools: [{ name: 'act', dangerous: true, risk: Risk.HIGH }] });
      const request = await stream.asked();
      const { id } = await stream.event('toolCall');
      like('the request', request, { id, tool: 'act', inputJson: '{"order":7}', dangerous: true, risk: Risk.HIGH });
      equal('the event', stream.all('permissionRequest'), [request]);
      const { state, waiting } = await t.getRun(stream.ids.runId);
      equal('GetRun', [RunState[state], waiting?.permissionRequest], ['WAITING', request]);
      equal('dispatches', stream.dispatches, []);
    },
  },
  {
    name: 'permission/one-request-at-a-time',
    rule: 'permission-requests',
    async run(t) {
      const stream = t.start({ ...asking, script: [calls('act', 'act')] });
      await stream.asked();
      await refused(t.decide(stream, (await stream.event('toolCall', 1)).id), 'call_not_pending');
      equal('requests', stream.all('permissionRequest').length, 1);
    },
  },
  {
    name: 'permission/invalid-input-is-not-asked-about',
    rule: 'bad-calls',
    async run(t) {
      const run = await t.run({
        ...asking,
        tools: [{ name: 'act', inputSchemaJson: '{"type":"object","required":["a"]}' }],
      });
      equal('requests', run.all('permissionRequest'), []);
      like('tool_error', (await run.event('toolError')).error, { code: 'invalid_input' });
    },
  },
  {
    name: 'permission/waiting-is-not-replayed',
    rule: 'permission-requests',
    async run(t) {
      const replay = await t.watch((await t.run(asking)).ids.runId).finished();
      equal('permission_request events', replay.all('permissionRequest').length, 1);
      equal('waiting frames', replay.waits, []);
    },
  },
  {
    name: 'permission/no-result-before-approval',
    rule: 'submit-needs-dispatch',
    async run(t) {
      const stream = t.start(asking);
      await refused(t.submit(stream, (await stream.asked()).id), 'call_not_dispatched');
    },
  },
  {
    name: 'decision/approve',
    rule: 'decisions',
    async run(t) {
      const run = await t.run({ ...asking, tools: [{ name: 'act', dangerous: true }] });
      equal('the first step', run.outline.slice(1, 5), [
        'tool_call act',
        'permission_request act',
        'tool_result act',
        'step_end 1',
      ]);
      await run.endsWith('done END_TURN');
    },
  },
  {
    name: 'decision/deny',
    rule: 'decisions',
    async run(t) {
      const reason = unique();
      const run = await t.run(
        { ...asking, script: [calls('act')] },
        {},
        { decide: () => ({ approved: false, reason }) },
      );
      equal('dispatches', run.dispatches, []);
      like('tool_error', (await run.event('toolError')).error, { code: 'permission_denied' });
      contains("the model's echo", run.text, reason);
    },
  },
  {
    name: 'decision/deny-and-stop',
    rule: 'stop-permission-denied',
    async run(t) {
      const decide = () => ({ approved: false, stop: true });
      const run = await t.run({ ...asking, script: [calls('act', 'act')] }, {}, { decide });
      equal('the end of the run', run.outline.slice(-4), [
        'tool_error act permission_denied',
        'tool_error act not_run',
        'step_end 1',
        'done PERMISSION_DENIED',
      ]);
    },
  },
  {
    name: 'decision/deferred',
    rule: 'decisions',
    async run(t) {
      const first = t.start(asking);
      const request = await first.asked();
      await first.drop();
      const later = t.watch(first.ids.runId, { after: first.cursors.at(-1) });
      equal('the request on a new stream', await later.asked(), request);
      await t.decide(later, request.id);
      const executor = await t.serve(t.watch(first.ids.runId, { executorId: t.executorId, reconnecting: true }));
      equal('dispatches', (await executor.endsWith('done END_TURN')).dispatches.length, 1);
    },
  },
  {
    name: 'decision/repeat',
    rule: 'decide-once',
    async run(t) {
      const run = await t.run(asking);
      await t.decide(run, (await run.asked()).id);
      equal('decisions recorded', (await t.timeline(run)).filter(({ kind }) => kind.case === 'decision').length, 1);
    },
  },
  {
    name: 'decision/cannot-be-reversed',
    rule: 'decide-once',
    async run(t) {
      const stream = t.start(asking);
      const { id } = await stream.asked();
      await t.decide(stream, id, { approved: false });
      await refused(t.decide(stream, id, { approved: true }), 'call_not_pending');
      equal('dispatches', (await stream.finished()).dispatches, []);
    },
  },
  {
    name: 'decision/race-has-one-winner',
    rule: 'decide-once',
    async run(t) {
      const stream = t.start(asking);
      const { id } = await stream.asked();
      const [approval, denial] = await Promise.allSettled(
        [true, false].map((approved) => t.decide(stream, id, { approved })),
      );
      equal('the answers', [approval?.status, denial?.status].sort(), ['fulfilled', 'rejected']);
      if (approval?.status === 'fulfilled') await t.submit(stream, (await stream.dispatch()).callId);
      await stream.endsWith(approval?.status === 'fulfilled' ? 'done END_TURN' : 'done PERMISSION_DENIED');
    },
  },
  {
    name: 'decision/cannot-overrule-the-mode',
    rule: 'decide-once',
    async run(t) {
      const run = await t.run(oneCall({ dangerous: true }));
      await refused(t.decide(run, (await run.event('toolCall')).id), 'call_not_pending');
    },
  },
  {
    name: 'decision/unknown-call',
    rule: 'decide-once',
    async run(t) {
      const stream = t.start(asking);
      await stream.asked();
      await refused(t.decide(stream, unique()), 'call_not_found');
    },
  },
];
