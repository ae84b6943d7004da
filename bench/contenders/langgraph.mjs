// The prebuilt ReAct graph, checkpointed to Postgres before each next node, in the caller's process.
import { randomUUID } from 'node:crypto';
import { ChatAnthropic } from '@langchain/anthropic';
import { tool } from '@langchain/core/tools';
import { createReactAgent } from '@langchain/langgraph/prebuilt';
import { PostgresSaver } from '@langchain/langgraph-checkpoint-postgres';
import { fetchPage, MODEL, TOOL } from '../harness/job.mjs';

export async function start({ providerUrl, databaseUrl }) {
  const checkpointer = PostgresSaver.fromConnString(databaseUrl);
  await checkpointer.setup();
  const llm = new ChatAnthropic({
    model: MODEL,
    apiKey: 'bench',
    anthropicApiUrl: providerUrl,
    maxTokens: 1024,
    maxRetries: 0,
  });
  const graph = createReactAgent({ llm, checkpointer, tools: [tool((input) => fetchPage(input), TOOL)] });
  return {
    streams: true,
    async run(prompt, onDelta) {
      const config = {
        configurable: { thread_id: randomUUID() },
        streamMode: 'messages',
        durability: 'sync',
        recursionLimit: 10_000,
      };
      let answer = '';
      for await (const [message] of await graph.stream({ messages: [prompt] }, config)) {
        if (message.type === 'tool') answer = '';
        else if (message.text) {
          answer += message.text;
          onDelta(message.text);
        }
      }
      return answer;
    },
    stop: () => checkpointer.end(),
  };
}
