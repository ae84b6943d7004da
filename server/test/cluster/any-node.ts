import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { Agent } from '#client';
import type { RunFrame } from '#proto';
import { gate } from '../support/async.js';
import { startHost, type TestHost } from '../support/host.js';
import { type Provider, startProvider } from '../support/provider.js';
import { LONG_LEASE_MS, MODEL } from './rig/cluster.js';
import { calling, countedTool, record } from './rig/runs.js';

const RACES = 6;

/** Two nodes in this process, where every call about a run goes to the node that did not start it. */
export function anyNodeTests(openStorage: () => Promise<Record<string, string>>, { notified = true } = {}) {
  let provider: Provider;
  let a: TestHost;
  let b: TestHost;

  beforeAll(async () => {
    provider = await startProvider();
    const options = { storage: await openStorage(), env: provider.env, timing: { leaseMs: LONG_LEASE_MS } };
    a = await startHost(options);
    b = await startHost(options);
  });
  beforeEach(() => provider.reset());
  afterAll(() => Promise.all([a.close(), b.close()]).then(provider.close));

  const agentOn = (host: TestHost, options = {}) => new Agent({ ...host.connection, model: MODEL, ...options });
  const deferring = { permission: () => ({ defer: true }) };
  const framesAfter = async (runId: string, after: string) => {
    const frames: RunFrame[] = [];
    for await (const frame of b.clients.agents.watchRun({ runId, after })) if (frame.cursor) frames.push(frame);
    return frames;
  };

  test(`a watcher on another node gets the text ${notified ? 'while it is written' : 'once it is committed'}`, async () => {
    const rest = gate();
    provider.reply({ text: 'One two three.', hold: rest.opened });
    const run = record(agentOn(a).stream('Count'));
    await run.seen('text_delta');
    const watcher = record(agentOn(b).watch(await run.stream.runId));
    await watcher.seen(notified ? 'text_delta' : 'step_start');
    rest.open();
    expect(await watcher.outline()).toEqual(['step 1.1', 'One two three.', 'done end_turn']);
  });

  test('every cursor from one node resumes exactly on the other', async () => {
    provider.reply({ ...calling('missing'), deltaDelayMs: 10 }, { text: 'There is no such tool.', deltaDelayMs: 10 });
    const live: RunFrame[] = [];
    for await (const frame of a.clients.agents.runAgent({ prompt: 'Go', settings: { model: MODEL } })) live.push(frame);
    const { runId } = live[0].kind.value;
    const events = live.filter(({ cursor }) => cursor);
    const spell = (frames: RunFrame[]) =>
      frames.map(({ kind: { value } }) => value.kind.value.delta ?? `<${value.kind.case}>`).join('');
    expect(spell(events)).toContain('I will missing.<toolCall><toolError><stepEnd><stepStart>There is no such tool.');
    for (const [i, { cursor }] of events.entries()) {
      expect(spell(await framesAfter(runId, cursor))).toBe(spell(events.slice(i + 1)));
    }
  });

  test('one request id sent to both nodes at once makes one run', async () => {
    const results = await Promise.all([a, b, a, b].map((host) => agentOn(host).run('Hi', { requestId: 'same' })));
    expect(new Set(results.map(({ runId }) => runId)).size).toBe(1);
    expect(provider.requests).toHaveLength(1);
  });

  test('an abort on another node cancels the request and keeps the text shown', async () => {
    provider.reply({ text: 'One two three.', hold: gate().opened });
    const run = record(agentOn(a).stream('Count'));
    await run.seen('text_delta');
    const runId = await run.stream.runId;
    await b.clients.agents.abortRun({ runId });
    expect(await record(agentOn(b).watch(runId)).outline()).toEqual(['step 1.1', 'One ', 'done aborted']);
    expect(await provider.requests[0].closed).toBe('aborted');
  });

  test('a decision on another node reaches the executor', async () => {
    provider.reply(calling('refund'));
    const refund = countedTool('refund');
    const run = record(agentOn(a, { tools: [refund.tool], ...deferring }).stream('Refund'));
    const { id } = await run.seen('permission_request');
    await agentOn(b).decide(await run.stream.runId, id, { approved: true });
    expect(await run.stream).toMatchObject({ stopReason: 'end_turn' });
    expect(refund.handler).toHaveBeenCalledOnce();
  });

  test('an abort that races an approval has one outcome', async () => {
    for (let race = 0; race < RACES; race++) {
      provider.reset();
      provider.reply(calling('refund'));
      const refund = countedTool('refund', {}, () => gate().opened);
      const run = record(agentOn(a, { tools: [refund.tool], ...deferring }).stream('Refund'));
      const { id: callId } = await run.seen('permission_request');
      const runId = await run.stream.runId;
      const [approval] = await inEitherOrder(race, [
        () => [a, b][race % 2].clients.agents.decidePermission({ runId, callId, approved: true }),
        () => [b, a][race % 2].clients.agents.abortRun({ runId }),
      ]);
      const [outcome, end] = (await run.outline()).slice(4);
      const { timeline } = await b.clients.agents.getRun({ runId, timeline: true });
      const has = (kind: string) => timeline.some((item) => item.kind.case === kind);
      expect(has('decision')).toBe(approval.status === 'fulfilled');
      expect([outcome, end]).toEqual([`tool_error ${has('tool') ? 'outcome_unknown' : 'not_run'}`, 'done aborted']);
      expect(refund.handler.mock.calls.length).toBeLessThanOrEqual(Number(has('decision') && has('tool')));
    }
  });

  test('an abort that races a result has one outcome', async () => {
    for (let race = 0; race < RACES; race++) {
      provider.reset();
      provider.reply(calling('charge'), { fault: 'silence' });
      const settings = { model: MODEL, tools: { tools: [{ name: 'charge', inputSchemaJson: '{"type":"object"}' }] } };
      const outcomes: string[] = [];
      let runId = '';
      let accepted: boolean | undefined;
      for await (const { kind } of a.clients.agents.runAgent({ prompt: 'Charge', settings, executorId: 'me' })) {
        if (kind.case === 'accepted') runId = kind.value.runId;
        if (kind.case === 'event' && /toolResult|toolError|done/.test(`${kind.value.kind.case}`)) {
          outcomes.push(`${kind.value.kind.case}`);
        }
        if (kind.case !== 'dispatch') continue;
        const outcome = { case: 'outputJson', value: '1' } as const;
        const result = { runId, callId: kind.value.callId, executorId: 'me', outcome };
        const [submission] = await inEitherOrder(race, [
          () => [a, b][race % 2].clients.agents.submitToolResult(result),
          () => [b, a][race % 2].clients.agents.abortRun({ runId }),
        ]);
        accepted = submission.status === 'fulfilled';
      }
      expect(outcomes).toEqual([accepted ? 'toolResult' : 'toolError', 'done']);
    }
  });
}

/** The first races have a forced winner, so that both outcomes occur whatever the timing. */
async function inEitherOrder(race: number, calls: (() => Promise<unknown>)[]) {
  const head = calls[race]?.();
  await head;
  return Promise.allSettled(calls.map((call, i) => (i === race ? head : call())));
}
