import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { connect, tool, withAttachments } from '#client';
import { Executor } from '../../../client-ts/src/run/executor.js';
import { gate } from '../support/async.js';
import { add, call, eventsOf, failing, onBothPaths, outcomes, png, until } from './harness.js';

const calls = (...names) => ({ toolCalls: names.map((name) => ({ tool: name, input: {} })) });

onBothPaths({}, ({ agent, options, server }) => {
  describe('tools', () => {
    test('neighbouring readOnly calls run together, and the rest one at a time, in order', async () => {
      const log = [];
      const bothReading = gate();
      const logged = (name, work, readOnly = false) =>
        tool({
          name,
          readOnly,
          async handler() {
            log.push(`${name} starts`);
            await work();
            log.push(`${name} ends`);
          },
        });
      const tools = [
        logged('read1', () => bothReading.opened, true),
        logged('read2', () => sleep(1).then(() => setTimeout(bothReading.open)), true),
        logged('write1', () => sleep(20)),
        logged('write2', () => {}),
      ];
      await agent([calls('read1', 'read2', 'write1', 'write2', 'read1')], { tools }).run('go');
      expect(log.join(', ')).toBe(
        'read1 starts, read2 starts, read2 ends, read1 ends, write1 starts, write1 ends, ' +
          'write2 starts, write2 ends, read1 starts, read1 ends',
      );
    });

    test("a handler's error goes back to the model", async () => {
      const result = await agent([call('failing')], { tools: [failing] }).run('go');
      expect(outcomes(result)).toEqual(['tool_failed']);
      expect(result).toMatchObject({ stopReason: 'end_turn', text: expect.stringContaining('out of order') });
    });

    test('a call with an unknown tool or invalid input reaches neither permission nor handler', async () => {
      const [handler, permission] = [vi.fn(), vi.fn()];
      const toolCalls = [
        { tool: 'nope', input: {} },
        { tool: 'add', input: { a: 'one', b: 2 } },
        { tool: 'add', inputJson: '{"a":' },
      ];
      const result = await agent([{ toolCalls }], { tools: [{ ...add, handler }], permission }).run('go');
      expect(outcomes(result).sort()).toEqual(['invalid_input', 'invalid_input', 'unknown_tool']);
      expect(handler).not.toHaveBeenCalled();
      expect(permission).not.toHaveBeenCalled();
      expect((await agent().watch(result.runId)).messages).toEqual(result.messages);
    });

    test("a handler gets its input as its schema parses it, and never one that the schema's code refuses", async () => {
      const schema = z.object({ n: z.number().default(2) }).refine(({ n }) => n % 2 === 0, 'must be even');
      const half = tool({ name: 'half', schema, handler: ({ n }) => n / 2 });
      const result = await agent([call('half'), call('half', { n: 3 })], { tools: [half] }).run('go');
      expect(outcomes(result)).toEqual([1, 'tool_failed']);
      expect(result.text).toContain('must be even');
    });

    test('plain JSON Schema is enforced too', async () => {
      const schema = { type: 'object', required: ['n'] };
      const tools = [tool({ name: 'echo', schema, handler: ({ n }) => n })];
      const result = await agent([call('echo'), call('echo', { n: 7 })], { tools }).run('go');
      expect(outcomes(result)).toEqual(['invalid_input', 7]);
    });

    test('each call has an id and an idempotency key of its own, even if the model repeats its ids', async () => {
      const handler = vi.fn();
      const step = { toolCalls: [{ tool: 'ping', input: {}, id: 'same' }] };
      const pinger = agent([step, step], { tools: [tool({ name: 'ping', handler })] });
      await Promise.all([pinger.run('go'), pinger.run('go')]);
      expect(new Set(handler.mock.calls.map(([, context]) => context.idempotencyKey)).size).toBe(4);
    });

    const waiting = (started = () => {}) =>
      vi.fn(async (_, { signal }) => {
        started();
        if (!signal.aborted) await once(signal, 'abort');
        return 'too late';
      });

    test('a call that times out is signalled, and its outcome is unknown', async () => {
      const handler = waiting();
      const result = await agent([call('slow')], { tools: [tool({ name: 'slow', timeoutMs: 1000, handler })] }).run(
        'go',
      );
      expect(outcomes(result)).toEqual(['outcome_unknown']);
      expect(handler.mock.calls[0][1].signal.aborted).toBe(true);
    });

    test('an abort signals the running call, and starts no other', async () => {
      const handler = waiting(() => stream.abort());
      const stream = agent([calls('slow', 'slow')], { tools: [tool({ name: 'slow', handler })] }).stream('go');
      const result = await stream;
      expect(result.stopReason).toBe('aborted');
      expect(outcomes(result)).toEqual(['outcome_unknown', 'not_run']);
      expect(handler.mock.calls.map(([, { signal }]) => signal.aborted)).toEqual([true]);
    });

    test.each([
      ['is not JSON', () => 1n],
      ['is refused by the server', () => JSON.parse(`${'['.repeat(500)}${']'.repeat(500)}`)],
    ])('an output that %s is an error which says that the tool ran', async (_, handler) => {
      const result = await agent([call('odd')], { tools: [tool({ name: 'odd', handler })] }).run('go');
      expect(outcomes(result)).toEqual(['tool_failed']);
      expect(result.text).toContain('The tool ran');
    });

    test('a result can carry attachments, and a large output goes by ref', async () => {
      const tools = [
        tool({ name: 'photo', handler: () => withAttachments('Here', [png]) }),
        tool({ name: 'dump', handler: () => 'x'.repeat(1_000_000) }),
      ];
      const events = await eventsOf(agent([calls('photo', 'dump'), { text: 'Seen' }], { tools }).stream('go'));
      const [photo, dump] = events.filter((event) => event.type === 'tool_result');
      expect(photo).toMatchObject({ output: 'Here', attachments: [{ name: png.name }] });
      expect(await server.read(photo.attachments[0].ref)).toEqual(Buffer.from(png.data));
      expect(dump.fullOutput.bytes).toBeGreaterThanOrEqual(1_000_000);
    });
  });

  describe('permissions', () => {
    const tools = [
      tool({ name: 'read', readOnly: true, handler: () => 'ran' }),
      tool({ name: 'write', risk: 'medium', handler: () => 'ran' }),
      tool({ name: 'wipe', dangerous: true, handler: () => 'ran' }),
      tool({ name: 'peek', readOnly: true, risk: 'high', handler: () => 'ran' }),
    ];
    const script = [calls('read', 'write', 'wipe', 'peek')];
    const denied = 'permission_denied';

    test.each([
      [undefined, ['ran', 'ran', denied, denied]],
      ['auto', ['ran', 'ran', denied, denied]],
      ['readonly', ['ran', denied, denied, denied]],
    ])('%s decides without asking', async (permission, expected) => {
      const result = await agent(script, { tools, permission }).run('go');
      expect(outcomes(result)).toEqual(expected);
      expect(result.stopReason).toBe(denied);
    });

    test('a handler sees every call, once', async () => {
      const permission = vi.fn(async () => ({ approved: true }));
      const stream = agent(script, { tools, permission }).stream('go');
      const requests = [
        { tool: 'read', input: {}, dangerous: false, risk: 'low' },
        { tool: 'write', input: {}, dangerous: false, risk: 'medium' },
        { tool: 'wipe', input: {}, dangerous: true, risk: 'high' },
        { tool: 'peek', input: {}, dangerous: false, risk: 'high' },
      ];
      expect((await eventsOf(stream)).filter(({ type }) => type === 'permission_request')).toMatchObject(requests);
      expect(outcomes(await stream)).toEqual(['ran', 'ran', 'ran', 'ran']);
      // A replayed request is history, not a question.
      await agent(script, { tools, permission }).attach(await stream.runId);
      expect(permission.mock.calls.map(([request]) => request)).toEqual(requests);
    });

    test("'ask' runs what 'readonly' would, and asks about the rest", async () => {
      const onPermission = vi.fn(({ dangerous }) => ({ approved: !dangerous }));
      const result = await agent(script, { tools, permission: 'ask', onPermission }).run('go');
      expect(onPermission.mock.calls.map(([{ tool }]) => tool)).toEqual(['write', 'wipe', 'peek']);
      expect(outcomes(result)).toEqual(['ran', 'ran', denied, 'ran']);
    });

    test.each([
      ['gives a reason', () => ({ approved: false, reason: 'Not on a Friday' }), 'Not on a Friday'],
      ['throws', () => Promise.reject(new Error('No pager')), 'No pager'],
      ['returns nothing', () => {}, 'must return'],
      ['approves with a string', () => ({ approved: 'false' }), 'must return'],
    ])('a handler that %s has denied, and the model is told', async (_, permission, told) => {
      const result = await agent([call('write')], { tools, permission }).run('go');
      expect(outcomes(result)).toEqual([denied]);
      expect(result).toMatchObject({ stopReason: denied, text: expect.stringContaining(told) });
    });

    test('a denial with stop ends the run at once', async () => {
      const permission = () => ({ approved: false, stop: true });
      const result = await agent([calls('write', 'write')], { tools, permission }).run('go');
      expect(result).toMatchObject({ stopReason: denied, usage: { inputTokens: 10 } });
      expect(outcomes(result)).toEqual([denied, 'not_run']);
    });

    test('an abort closes an open request, and a late answer changes nothing', async () => {
      const answer = gate();
      const permission = () => answer.opened.then(() => ({ approved: true }));
      const stream = agent([call('write')], { tools, permission }).stream('go');
      const { id } = await until(stream, 'permission_request');
      stream.abort();
      expect(outcomes(await stream)).toEqual(['not_run']);
      answer.open();
      const late = agent().decide(await stream.runId, id, { approved: true });
      await expect(late).rejects.toMatchObject({ code: 'call_not_pending' });
    });
  });

  describe('executors', () => {
    test('a deferred request is decided and run by others, after its caller has detached', async () => {
      const [first, second] = [vi.fn(), vi.fn(() => 'refunded')];
      const refunder = (handler) =>
        agent([call('refund')], { tools: [tool({ name: 'refund', handler })], permission: () => ({ defer: true }) });
      const stream = refunder(first).stream('go');
      const { id } = await until(stream, 'permission_request');
      stream.detach();
      const runId = await stream.runId;
      await expect(stream.result()).rejects.toMatchObject({ code: 'detached', runId });
      expect(await eventsOf(stream)).toEqual([]);

      await agent().decide(runId, id, { approved: true });
      const result = await refunder(second).attach(runId);
      expect(result.messages.map(({ role }) => role)).toEqual(['user', 'assistant', 'tool', 'assistant']);
      expect(result.text).toBe('refunded');
      expect([first.mock.calls.length, second.mock.calls.length]).toEqual([0, 1]);
    });

    test('a caller that attaches is asked about the request that is still open', async () => {
      const options = { tools: [add], permission: () => ({ defer: true }) };
      const stream = agent([call('add', { a: 1, b: 2 })], options).stream('go');
      await until(stream, 'permission_request');
      stream.detach();
      const approver = agent([], { ...options, permission: () => ({ approved: true }) });
      expect(outcomes(await approver.attach(await stream.runId))).toEqual([3]);
    });

    test('detaching before the run is accepted still starts it', async () => {
      const stream = agent([{ text: 'Done alone' }]).stream('go');
      stream.detach();
      expect((await agent().watch(await stream.runId)).text).toBe('Done alone');
    });

    test.each([
      { permission: 'auto', elsewhere: true },
      { permission: 'auto', elsewhere: false },
      { permission: () => ({ approved: true }), elsewhere: true },
    ])('a call dispatched as its caller detaches runs once, later (%#)', async ({ permission, elsewhere }) => {
      const [handler, onItsWay] = [vi.fn(() => 'refunded'), gate()];
      vi.spyOn(Executor.prototype, 'dispatch').mockImplementationOnce(async () => onItsWay.open());
      const refunder = agent([call('refund')], { tools: [tool({ name: 'refund', handler })], permission });
      const stream = refunder.stream('go');
      const runId = await stream.runId;
      await onItsWay.opened;
      const detached = stream.detach();
      if (elsewhere) {
        await detached;
        // Another process knows nothing of this one's executor.
        vi.spyOn(Executor, 'resume').mockImplementationOnce((_, connection, tools) => new Executor(connection, tools));
      } else await Promise.resolve();
      expect(outcomes(await refunder.attach(runId))).toEqual(['refunded']);
      expect(handler).toHaveBeenCalledOnce();
    });

    test('a release leaves in doubt a call that has started', async () => {
      const { agents } = connect(options());
      const dispatch = vi.spyOn(Executor.prototype, 'dispatch');
      const { stream, runId } = await inFlight();
      const startedCallIds = [dispatch.mock.lastCall[1].callId];
      await agents.releaseRun({ runId, executorId: 'a stranger' });
      await agents.releaseRun({ runId, executorId: dispatch.mock.contexts.at(-1).id, startedCallIds });
      expect(outcomes(await stream)).toEqual(['outcome_unknown']);
    });

    test('detach resolves once the calls that have started are delivered', async () => {
      const { stream, finish, runId } = await inFlight();
      const detached = stream.detach();
      finish.open();
      await detached;
      const next = agent([], { tools: [tool({ name: 'work', handler: () => 'second' })] });
      expect(outcomes(await next.attach(runId))).toEqual(['first']);
    });

    /** A run whose only call has started, and goes on until `finish` opens. */
    async function inFlight(flags = {}) {
      const [started, finish] = [gate(), gate()];
      const handler = vi.fn(() => {
        started.open();
        return finish.opened.then(() => 'first');
      });
      const owner = agent([call('work')], { tools: [tool({ name: 'work', ...flags, handler })] });
      const stream = owner.stream('go');
      await started.opened;
      return { owner, stream, handler, finish, runId: await stream.runId };
    }

    test('a call in flight finishes across a detach and an attach by the same agent', async () => {
      const { owner, stream, handler, finish, runId } = await inFlight();
      stream.detach();
      const again = owner.attach(runId);
      await until(again, 'tool_call');
      finish.open();
      expect(outcomes(await again)).toEqual(['first']);
      expect(handler).toHaveBeenCalledOnce();
    });

    test.each(['watch', 'attach'])('%s by an agent without tools takes no call away', async (method) => {
      const { finish, runId } = await inFlight();
      const watcher = agent()[method](runId);
      await until(watcher, 'tool_call');
      finish.open();
      expect(outcomes(await watcher)).toEqual(['first']);
    });

    test('a takeover never repeats a call with effects', async () => {
      const { stream, handler, runId } = await inFlight();
      const second = vi.fn();
      const result = await agent([], { tools: [tool({ name: 'work', handler: second })] }).attach(runId);
      expect(outcomes(result)).toEqual(['outcome_unknown']);
      expect(second).not.toHaveBeenCalled();
      expect(await stream).toEqual(result);
      expect(handler.mock.calls[0][1].signal.aborted).toBe(true);
    });

    test.each(['readOnly', 'idempotent'])('a takeover repeats a call that is %s, under its key', async (flag) => {
      const { stream, handler, runId } = await inFlight({ [flag]: true });
      const second = vi.fn(() => 'second');
      await agent([], { tools: [tool({ name: 'work', handler: second })] }).attach(runId);
      expect(outcomes(await stream)).toEqual(['second']);
      expect(second.mock.calls[0][1].idempotencyKey).toBe(handler.mock.calls[0][1].idempotencyKey);
    });
  });
});
