// Runs Fenceline against a real model, served by llama.cpp on loopback.
//
//   node examples/real-model/run.mjs MODEL.gguf
//
// It needs a build (`npm run build`) and `llama-server` on the PATH. The checks are about the
// protocol, not the answers, so the smallest instruct model that speaks ChatML will do.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Agent, createSession, tool } from 'fenceline';
import { createHost, openai } from 'fenceline/server';
import { z } from 'zod';

const [file] = process.argv.slice(2);
if (!file) {
  console.error('Usage: node examples/real-model/run.mjs MODEL.gguf');
  process.exit(2);
}

const llama = await startLlama(file);
const home = await mkdtemp(join(tmpdir(), 'fenceline-'));
let host;
try {
  const local = openai({ model: 'local', baseUrl: `${llama.url}/v1`, params: { temperature: 0, max_tokens: 200 } });
  host = await createHost({ home, env: {}, models: { local } });
  await check({ url: await host.listen({ port: 0 }), token: host.token, model: 'local' });
} finally {
  llama.process.kill();
  await host?.close();
  await rm(home, { recursive: true });
}

async function check(settings) {
  const chat = await createSession(settings);
  const stream = chat.stream('What is the capital of France? Answer in one sentence.');
  const deltas = [];
  for await (const event of stream) if (event.type === 'text_delta') deltas.push(event.delta);
  const first = await stream;
  assert.equal(deltas.join(''), first.text);
  assert.ok(first.usage.outputTokens > 0);
  console.log(`streamed in ${deltas.length} deltas:`, first.text, first.usage);

  const second = await chat.send('And of Italy?');
  assert.ok(second.usage.inputTokens + (second.usage.cacheReadTokens ?? 0) > first.usage.inputTokens);
  console.log('second turn:', second.text, second.usage);

  const schema = z.object({ city: z.enum(['Paris', 'Rome', 'Oslo']) });
  const { output } = await new Agent({ ...settings, output: schema }).run('Name the capital of Italy, in JSON.');
  assert.ok(output);
  console.log('structured output:', output);

  // A tiny model calls a tool only when the call is dictated.
  const asked = [];
  function handler({ city }) {
    asked.push(city);
    return `It is sunny in ${city}.`;
  }
  const weather = tool({ name: 'weather', description: 'The weather in a city', schema, handler });
  const withTools = await createSession({ ...settings, tools: [weather], maxSteps: 1, params: { stop: ['.'] } });
  await withTools.send('Repeat exactly: <tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>');
  assert.deepEqual(asked, ['Oslo']);
  const after = await withTools.send('So how is the weather in Oslo?');
  console.log('tool call:', asked, 'then:', after.text || after.stopReason);

  const essay = 'Write a long essay about rivers.';
  await assert.rejects(new Agent({ ...settings, params: { max_tokens: 5 } }).run(essay), { code: 'output_truncated' });
  await assert.rejects(new Agent(settings).run(essay.repeat(1000)), { code: 'prompt_too_long' });
  console.log('limits: output_truncated, prompt_too_long');

  const aborted = new Agent(settings).stream(essay);
  for await (const event of aborted) if (event.type === 'text_delta') aborted.abort();
  const { stopReason, text } = await aborted;
  assert.equal(stopReason, 'aborted');
  console.log('aborted after:', text);
}

async function startLlama(file) {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');

  const flags = ['--model', file, '--host', '127.0.0.1', '--port', `${port}`, '--ctx-size', '2048', '--jinja'];
  const template = fileURLToPath(new URL('chat-template.jinja', import.meta.url));
  const child = spawn('llama-server', [...flags, '--chat-template-file', template], { stdio: 'ignore' });
  await once(child, 'spawn');
  const url = `http://127.0.0.1:${port}`;
  while (!(await fetch(`${url}/health`).catch(() => undefined))?.ok) {
    assert.equal(child.exitCode ?? child.signalCode, null, `llama-server could not serve ${file}`);
    await sleep(200);
  }
  return { url, process: child };
}
