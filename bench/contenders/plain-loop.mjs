// The agent that a user of a durable-execution engine writes, on the Anthropic SDK.
import Anthropic from '@anthropic-ai/sdk';
import { createParser } from 'eventsource-parser';
import { Agent } from 'undici';
import { fetchPage, MODEL, TOOL } from '../harness/job.mjs';

const tools = [{ name: TOOL.name, description: TOOL.description, input_schema: TOOL.schema }];

/** Returns the loop. `checkpoint(name, work)` is the engine's way to record a result. */
export function plainLoop({ providerUrl, options }) {
  const client = new Anthropic({
    baseURL: providerUrl,
    apiKey: 'bench',
    maxRetries: 0,
    openTelemetry: false,
    ...(options.includes('lean') && { fetch: leanFetch }),
  });
  const ask = async (messages) => {
    const body = { model: MODEL, max_tokens: 1024, tools, messages, stream: true };
    if (options.includes('lean')) return (await client.messages.create(body).asResponse()).blocks;
    return (await client.messages.stream(body).finalMessage()).content;
  };
  return async (prompt, checkpoint) => {
    const messages = [{ role: 'user', content: prompt }];
    for (;;) {
      const [answer, call] = await checkpoint('model', () => ask(messages));
      if (!call) return answer.text;
      const content = await checkpoint('tool', async () => fetchPage(call.input));
      messages.push({ role: 'assistant', content: [answer, call] });
      messages.push({ role: 'user', content: [{ type: 'tool_result', tool_use_id: call.id, content }] });
    }
  };
}

const pool = new Agent();

/** The option `lean` gives a peer the savings that Fenceline's adapter has: an undici pool, and no web streams. */
async function leanFetch(url, { headers, body }) {
  const { origin, pathname: path } = new URL(url);
  const response = await pool.request({ origin, path, method: 'POST', headers: Object.fromEntries(headers), body });
  const blocks = [];
  const parser = createParser({
    onEvent({ data }) {
      const { content_block: started, index, delta } = JSON.parse(data);
      if (started) blocks[index] = started;
      if (delta?.text) blocks[index].text += delta.text;
      if (delta?.partial_json) blocks[index].input = JSON.parse(delta.partial_json);
    },
  });
  await new Promise((resolve, reject) =>
    response.body
      .on('data', (bytes) => parser.feed(String(bytes)))
      .on('end', resolve)
      .on('error', reject),
  );
  return Object.assign(new Response(null), { blocks });
}
