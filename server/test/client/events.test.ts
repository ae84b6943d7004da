import { expect, test, vi } from 'vitest';
import { z } from 'zod';
import { tool } from '#client';
import { add, call, eventsOf, failing, onBothPaths, outline, until } from './harness.js';

onBothPaths({}, ({ agent, server }) => {
  const twoSteps = [{ thinking: 'Adding up', text: 'One moment', ...call('add', { a: 1, b: 2 }) }, { text: 'It is 3' }];

  test('a run streams its events in order, and sums them up', async () => {
    const stream = agent(twoSteps, { tools: [add] }).stream('1 + 2?');
    const events = await eventsOf(stream);
    const { id } = events.find((event) => event.type === 'tool_call');
    const toolCall = { type: 'tool_call', id, tool: 'add', input: { a: 1, b: 2 } };
    const toolResult = { type: 'tool_result', id, tool: 'add', output: 3 };
    const usage = { inputTokens: 20, outputTokens: 10 };
    expect(events).toEqual([
      { type: 'step_start', step: 1, attempt: 1 },
      { type: 'thinking', delta: 'Adding up' },
      { type: 'text_delta', delta: 'One moment' },
      toolCall,
      toolResult,
      { type: 'step_end', step: 1 },
      { type: 'step_start', step: 2, attempt: 1 },
      { type: 'text_delta', delta: 'It is 3' },
      { type: 'step_end', step: 2 },
      { type: 'done', stopReason: 'end_turn', usage },
    ]);
    expect(await stream).toEqual({
      runId: await stream.runId,
      sessionId: await stream.sessionId,
      text: 'It is 3',
      stopReason: 'end_turn',
      usage,
      messages: [
        { role: 'user', text: '1 + 2?', parts: [{ type: 'text', text: '1 + 2?' }] },
        {
          role: 'assistant',
          text: 'One moment',
          parts: [{ type: 'thinking', text: 'Adding up' }, { type: 'text', text: 'One moment' }, toolCall],
        },
        { role: 'tool', text: '', parts: [toolResult] },
        { role: 'assistant', text: 'It is 3', parts: [{ type: 'text', text: 'It is 3' }] },
      ],
    });
  });

  test('watching a finished run gives the same events and result', async () => {
    const stream = agent(twoSteps, { tools: [add] }).stream('1 + 2?');
    const result = await stream.result();
    const replay = agent().watch(result.runId);
    expect(await eventsOf(replay)).toEqual(await eventsOf(stream));
    expect(await replay).toEqual(result);
  });

  test('leaving the loop stops neither the run nor its tools', async () => {
    const stream = agent(twoSteps, { tools: [add] }).stream('go');
    for await (const _ of stream) break;
    expect((await stream).text).toBe('It is 3');
  });

  test("thinking: 'off' streams no reasoning, and cached tokens are counted apart", async () => {
    const usage = { inputTokens: 1, outputTokens: 2, cacheReadTokens: 3, cacheWriteTokens: 4 };
    const stream = agent([{ thinking: 'Hm', text: 'Yes', usage }], { thinking: 'off' }).stream('go');
    expect(await outline(stream)).toEqual(['step_start', 'text_delta', 'step_end', 'done']);
    expect((await stream).usage).toEqual(usage);
  });

  test('a repeated step_start voids the text before it', async () => {
    const stream = agent([{ text: 'Said once', fail: { code: 'cut', times: 1 } }]).stream('go');
    const starts = (await eventsOf(stream)).filter((event) => event.type === 'step_start');
    expect(starts.map(({ step, attempt }) => [step, attempt])).toEqual([
      [1, 1],
      [1, 2],
    ]);
    expect((await stream).messages.map(({ text }) => text)).toEqual(['go', 'Said once']);
  });

  test.each([
    ['output_truncated', { text: 'Half an ans', finish: 'truncated' }, { partialText: 'Half an ans' }],
    ['refusal', { text: 'No', finish: 'refused' }, { usage: { inputTokens: 10, outputTokens: 5 } }],
    ['provider_error', { fail: { code: 'provider_error' } }, {}],
  ])('a run that fails with %s ends in an error event, and its result rejects', async (code, step, fields) => {
    const stream = agent([step]).stream('go');
    expect((await eventsOf(stream)).at(-1)).toMatchObject({ type: 'error', error: { code, ...fields } });
    const runId = await stream.runId;
    await expect(stream.result()).rejects.toMatchObject({ name: 'FencelineError', code, runId, ...fields });
  });

  // Vitest fails the file on any unhandled rejection.
  test('a failing stream that nobody awaits is no unhandled rejection', async () => {
    const refused = agent([], { model: 'nope' }).stream('go');
    const failed = agent([{ fail: { code: 'provider_error' } }]).stream('go');
    await expect(eventsOf(refused)).rejects.toMatchObject({ code: 'unknown_model' });
    expect((await outline(failed)).at(-1)).toBe('error');
  });

  test("max_steps: the last step's calls still run", async () => {
    const script = Array(3).fill(call('add', { a: 1, b: 1 }));
    const { stopReason, messages } = await agent(script, { tools: [add], maxSteps: 2 }).run('go');
    expect(stopReason).toBe('max_steps');
    expect(messages.map(({ role }) => role)).toEqual(['user', 'assistant', 'tool', 'assistant', 'tool']);
  });

  test.each([
    ["a tool with onError: 'stop' fails", { tools: [{ ...failing, onError: 'stop' }] }, 1],
    ['every call fails in three steps running', { tools: [failing] }, 3],
    ['every call fails in maxFailedSteps steps running', { tools: [failing], maxFailedSteps: 2 }, 2],
  ])('tool_error: %s', async (_, options, steps) => {
    const { stopReason, messages } = await agent(Array(5).fill(call('failing')), options).run('go');
    expect(stopReason).toBe('tool_error');
    expect(messages.filter(({ role }) => role === 'assistant')).toHaveLength(steps);
  });

  const endless = [{ text: 'word '.repeat(5000), deltaDelayMs: 20 }];

  test.each(['stream', 'agent', 'signal'])('aborted: through the %s, keeping the text shown', async (way) => {
    const controller = new AbortController();
    const talker = agent(endless);
    const stream = talker.stream('go', { signal: controller.signal });
    await until(stream, 'text_delta');
    ({ stream, agent: talker, signal: controller })[way].abort();
    const { stopReason, text, runId, messages } = await stream;
    expect(stopReason).toBe('aborted');
    expect(text).toMatch(/^word/);
    expect((await agent().watch(runId)).messages).toEqual(messages);
  });

  test('aborted: after the request has left, and before it is accepted', async () => {
    const stream = agent(endless).stream('go');
    await Promise.resolve();
    stream.abort();
    expect((await stream).stopReason).toBe('aborted');
    expect((await agent().watch(await stream.runId)).stopReason).toBe('aborted');
  });

  test('aborted: before the request has left, which stores nothing', async () => {
    const before = await server.contents();
    const stream = agent(endless).stream('go');
    stream.abort();
    expect(await outline(stream)).toEqual(['done']);
    const result = await agent(endless).run('go', { signal: AbortSignal.abort() });
    expect(result).toMatchObject({ stopReason: 'aborted', runId: '', messages: [] });
    expect(await server.contents()).toEqual(before);
  });

  test('a spent token budget fails the run before the next send', async () => {
    const handler = vi.fn();
    const run = agent(Array(5).fill(call('ping')), { tools: [tool({ name: 'ping', handler })], tokenBudget: 20 });
    await expect(run.run('go')).rejects.toMatchObject({
      code: 'budget_exceeded',
      usage: { inputTokens: 20, outputTokens: 10 },
    });
    expect(handler).toHaveBeenCalledTimes(2);
  });

  const output = z.object({ city: z.string().toUpperCase(), days: z.number().default(1) });

  test('an output schema gives the answer as that schema parses it', async () => {
    const script = [{ text: '{"city":"Oslo"}' }];
    expect((await agent(script, { output }).run('go')).output).toEqual({ city: 'OSLO', days: 1 });
    expect((await agent(script, { output: { type: 'object' } }).run('go')).output).toEqual({ city: 'Oslo' });
  });

  test('an answer that misses the schema is repaired once', async () => {
    const result = await agent([{ text: 'Oslo' }, { text: '{"city":"Oslo"}' }], { output }).run('go');
    expect(result.output.city).toBe('OSLO');
    expect(result.messages.map(({ role }) => role)).toEqual(['user', 'assistant', 'note', 'assistant']);
  });

  test.each([
    ['twice', output, '{"city":1}'],
    ['in a refinement', output.refine(({ days }) => days > 1), '{"city":"Oslo"}'],
  ])('an answer that misses the schema %s is invalid_output', async (_, output, text) => {
    const run = agent([{ text }, { text }], { output }).run('go');
    await expect(run).rejects.toMatchObject({ code: 'invalid_output', partialText: text });
  });
});
