// Streams a run that calls a tool in this process.
import { Agent, tool } from 'fenceline';
import { z } from 'zod';

const weather = tool({
  name: 'weather',
  description: 'The temperature in a city, in degrees Celsius',
  schema: z.object({ city: z.string() }),
  readOnly: true,
  handler: ({ city }) => ({ city, degrees: 21 }),
});

// The scripted model needs no key. For a real one, name it and leave out `params`.
const agent = new Agent({
  model: 'scripted',
  params: { script: [{ toolCalls: [{ tool: 'weather', input: { city: 'Oslo' } }] }, { text: 'It is 21 degrees.' }] },
  tools: [weather],
});

const stream = agent.stream('How warm is Oslo?');
for await (const event of stream) {
  if (event.type === 'tool_result') console.log(`${event.tool} returned ${JSON.stringify(event.output)}`);
}
const { text, stopReason } = await stream;
console.log(`${text} (${stopReason})`);
