import { describe, expect, onTestFinished, test } from 'vitest';
import { Agent, createSession, Session, tool } from '#client';
import { databases, freshDatabase, scratchFolder } from './support/databases.js';
import { startServer } from './support/process.js';

const add = tool({ name: 'add', description: 'Adds', schema: { type: 'object' }, handler: ({ a, b }) => a + b });
const script = [{ text: 'Adding. ', toolCalls: [{ tool: 'add', input: { a: 2, b: 3 } }] }];

describe.for(databases)('a server process on $database', ({ database, missing }) => {
  test.skipIf(missing)('keeps a finished turn through kill -9, and the next turn has its context', async () => {
    const env = await freshDatabase(database);
    let server = await startServer({ env });
    onTestFinished(() => server.stop());
    const chat = await createSession({ ...server.connection, model: 'scripted', tools: [add], params: { script } });
    expect(await chat.send('What is 2 + 3?')).toMatchObject({ text: '5', stopReason: 'end_turn' });

    await server.stop('SIGKILL');
    server = await startServer({ env });
    const again = await Session.resume(chat.id, { ...server.connection, params: { script: [{ echo: 'history' }] } });
    expect(JSON.parse((await again.send('And then?')).text)).toEqual([
      { role: 'user', text: 'What is 2 + 3?' },
      { role: 'assistant', text: 'Adding. ' },
      { role: 'tool', text: '5' },
      { role: 'assistant', text: '5' },
      { role: 'user', text: 'And then?' },
    ]);
  });
});

test('a second server on the same embedded folder is refused, and the first carries on', async () => {
  const env = { FENCELINE_HOME: scratchFolder() };
  const first = await startServer({ env });
  onTestFinished(() => first.stop());
  await expect(startServer({ env })).rejects.toThrow('Another server is using the embedded database');
  for (const exchange of [true, false]) {
    const agent = new Agent({ ...first.connection, exchange, model: 'scripted', tools: [add], params: { script } });
    expect((await agent.run('Add')).text).toBe('5');
  }
});
