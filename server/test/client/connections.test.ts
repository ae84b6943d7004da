import { createConnectTransport } from '@connectrpc/connect-node';
import fc from 'fast-check';
import { afterAll, beforeEach, expect, test, vi } from 'vitest';
import { tool } from '#client';
import { gate } from '../support/async.js';
import { reservePort } from '../support/ports.js';
import { startProvider } from '../support/provider.js';
import { add, call, eventsOf, onBothPaths, outcomes, until } from './harness.js';
import { startProxy } from './tcp-proxy.js';

const words = Array.from({ length: 30 }, (_, index) => `w${index}`).join(' ');
const sum = [call('add', { a: 1, b: 2 })];

const provider = await startProvider();
afterAll(() => provider.close());

onBothPaths(
  { timing: { heartbeatMs: 250 }, env: { ANTHROPIC_BASE_URL: provider.url } },
  ({ agent, server, exchange }) => {
    let proxy: Awaited<ReturnType<typeof startProxy>>;
    beforeEach(async () => {
      proxy = await startProxy(server.url);
    });
    const proxied = (script, options = {}) => agent(script, { url: proxy.url, ...options });

    test('runs at once share one HTTP/2 connection, or use none', async () => {
      const results = await Promise.all(Array.from({ length: 10 }, () => proxied(sum, { tools: [add] }).run('go')));
      expect(results.flatMap(outcomes)).toEqual(Array(10).fill(3));
      expect(proxy.connections).toMatchObject(exchange ? { http1: 0, http2: 1 } : { http2: 0 });
    });

    test('wherever connections are cut, the stream is exact and each call runs once', async () => {
      const step = { text: words, deltaDelayMs: 1, ...call('ping') };
      await fc.assert(
        fc.asyncProperty(fc.array(fc.integer({ min: 1, max: 12 }), { minLength: 3, maxLength: 5 }), async (gaps) => {
          const handler = vi.fn();
          const permission = vi.fn(() => ({ approved: true }));
          const stream = proxied([step, step], { tools: [tool({ name: 'ping', handler })], permission }).stream('go');
          const runId = await stream.runId;
          const chunksToNextCut = [...gaps];
          proxy.cutWhen = () =>
            chunksToNextCut.length > 0 && --chunksToNextCut[0] === 0 && chunksToNextCut.shift() === 0;
          const events = await eventsOf(stream);
          proxy.cutWhen = undefined;
          expect(events).toEqual(await eventsOf(agent().watch(runId)));
          expect(outcomes(await stream)).toEqual([null, null]);
          expect([handler.mock.calls.length, permission.mock.calls.length]).toEqual([2, 2]);
        }),
        { seed: 7, numRuns: 3 },
      );
      expect(proxy.cuts).toBeGreaterThanOrEqual(3);
    });

    test('a run whose acceptance was lost is not started again', async () => {
      const before = await server.contents();
      const handler = vi.fn();
      let requested = false;
      proxy.cutWhen = (chunk, direction) => {
        requested ||= chunk.includes('the prompt');
        return requested && direction === 'response' && chunk.length > 60 && proxy.cuts === 0;
      };
      const result = await proxied([call('ping')], { tools: [tool({ name: 'ping', handler })] }).run('the prompt');
      expect([result.stopReason, proxy.cuts, handler.mock.calls.length]).toEqual(['end_turn', 1, 1]);
      expect((await server.contents()).runs).toBe(before.runs + 1);
    });

    test('a result that is lost on its way is sent again', async () => {
      const handler = vi.fn(() => 'the output');
      proxy.cutOnceAt('the output', 'request');
      const result = await proxied([call('ping')], { tools: [tool({ name: 'ping', handler })] }).run('go');
      expect([result.text, proxy.cuts, handler.mock.calls.length]).toEqual(['the output', 1, 1]);
    });

    /** Takes the server away until the client has tried it a few times. */
    function outage() {
      proxy.down = true;
      proxy.cut();
      setTimeout(() => {
        proxy.down = false;
      }, 150);
    }

    test('decisions, results and aborts are delivered through outages', async () => {
      const afterOutage = (value) => () => {
        outage();
        return value;
      };
      const tools = [tool({ name: 'ping', handler: afterOutage('pong') })];
      const script = [call('ping'), { delayMs: 50_000 }];
      const stream = proxied(script, { tools, permission: afterOutage({ approved: true }) }).stream('go');
      await until(stream, 'step_end');
      outage();
      stream.abort();
      expect((await stream).stopReason).toBe('aborted');
      expect(outcomes(await stream)).toEqual(['pong']);

      // The outages have not turned the client away from its path.
      proxy.cut();
      proxy.connections.http2 = 0;
      await proxied([]).run('go');
      expect(proxy.connections.http2).toBe(exchange ? 1 : 0);
    });

    test("a caller's own provider key comes back with its stream", async () => {
      const before = provider.requests.length;
      provider.reply({ toolCalls: [{ tool: 'ping', input: {} }] }, { text: 'Paid for' });
      const tools = [tool({ name: 'ping', handler: outage })];
      const own = { model: 'claude-sonnet-4-6', params: undefined, provider: { name: 'anthropic', apiKey: 'own-key' } };
      expect((await proxied([], { ...own, tools }).run('go')).text).toBe('Paid for');
      expect(provider.requests.slice(before).map(({ headers }) => headers.authorization)).toEqual([
        'Bearer own-key',
        'Bearer own-key',
      ]);
      expect(proxy.cuts).toBe(1);
    });

    test('a silent connection is noticed and replaced', async () => {
      const handler = vi.fn(() => proxy.silence());
      const result = await proxied([call('ping')], { tools: [tool({ name: 'ping', handler })] }).run('go');
      expect(outcomes(result)).toEqual([null]);
      expect(handler).toHaveBeenCalledOnce();
    });

    test('an executor that comes back takes nothing from one that took over', async () => {
      const [started, resumed] = [gate(), gate()];
      const first = vi.fn(() => {
        proxy.down = true;
        proxy.cut();
        started.open();
      });
      const script = [call('work'), call('work')];
      const stream = proxied(script, { tools: [tool({ name: 'work', idempotent: true, handler: first })] }).stream(
        'go',
      );
      await started.opened;
      const second = vi.fn(() => resumed.opened.then(() => 'second')).mockReturnValueOnce('second');
      const taker = agent([], { tools: [tool({ name: 'work', handler: second })] }).attach(await stream.runId);
      await until(taker, 'tool_result');
      proxy.down = false;
      await until(stream, 'tool_result');
      resumed.open();
      expect(outcomes(await stream)).toEqual(['second', 'second']);
      expect(first).toHaveBeenCalledOnce();
    });

    test('a server that stays away fails the stream, and the run can be attached to later', async () => {
      const handler = vi.fn(() => {
        proxy.down = true;
        proxy.cut();
        return 'kept';
      });
      const caller = proxied([call('ping')], { tools: [tool({ name: 'ping', handler })], reconnectTimeoutMs: 100 });
      const error = await caller.run('go').catch((error) => error);
      expect(error).toMatchObject({ code: 'unreachable', message: expect.stringContaining('Lost') });
      await expect(caller.attach(error.runId).result()).rejects.toMatchObject({ code: 'unreachable' });
      proxy.down = false;
      expect((await caller.attach(error.runId)).text).toBe('kept');
      expect(handler).toHaveBeenCalledOnce();
    });

    test('a call that was given up for an abort that never arrived is not started again', async () => {
      const handler = vi.fn().mockImplementationOnce(() => {
        proxy.down = true;
        proxy.cut();
        caller.abort();
      });
      const options = { tools: [tool({ name: 'pay', handler })], reconnectTimeoutMs: 100 };
      const caller = proxied([call('pay')], options);
      const { runId } = await caller.run('go').catch((error) => error);
      expect(outcomes(await agent([], { tools: options.tools }).attach(runId))).toEqual(['outcome_unknown']);
      expect(handler).toHaveBeenCalledOnce();
    });

    test('with no server running, the error says how to start one', async () => {
      const url = `http://127.0.0.1:${await reservePort()}`;
      await expect(agent([], { url }).run('go')).rejects.toMatchObject({
        code: 'unreachable',
        message: expect.stringMatching(`${url}.*ECONNREFUSED.*fenceline serve`),
      });
    });

    test('a transport of the caller is used as given, with the token', async () => {
      const transport = createConnectTransport({ baseUrl: proxy.url, httpVersion: '1.1', useBinaryFormat: false });
      expect(outcomes(await agent(sum, { tools: [add], transport }).run('go'))).toEqual([3]);
      expect(proxy.connections.http1).toBeGreaterThan(0);
    });

    test('behind a proxy without HTTP/2, runs go the plain way and stay there', async () => {
      proxy.http2 = 'refuse';
      for (const _ of [1, 2]) expect(outcomes(await proxied(sum, { tools: [add] }).run('go'))).toEqual([3]);
      expect(proxy.connections.http2).toBe(exchange ? 1 : 0);
    });
  },
);
