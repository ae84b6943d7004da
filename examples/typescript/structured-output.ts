// Gets a typed answer, in a session that another process could resume by its id.
import { createSession } from 'fenceline';
import { z } from 'zod';

const chat = await createSession({
  model: 'scripted',
  params: { script: [{ text: '{"title":"Login fails","severity":"high"}' }] },
  output: z.object({ title: z.string(), severity: z.enum(['low', 'high']) }),
  tokenBudget: 10_000,
});

const result = await chat.send('File a ticket: nobody can log in');
if (result.stopReason === 'end_turn') console.log(`[${result.output.severity}] ${result.output.title}`);
