// Leaves a run waiting for approval, then approves and finishes it as another process would.
import { Agent, tool } from 'fenceline';
import { z } from 'zod';

const refund = tool({
  name: 'refund',
  description: 'Refund an order',
  schema: z.object({ orderId: z.string() }),
  dangerous: true,
  handler: ({ orderId }) => `Refunded order ${orderId}`,
});

const newAgent = () =>
  new Agent({
    model: 'scripted',
    params: { script: [{ toolCalls: [{ tool: 'refund', input: { orderId: '17' } }] }] },
    tools: [refund],
    permission: 'ask',
    onPermission: () => ({ defer: true }),
  });

async function requestRefund(): Promise<{ runId: string; callId: string }> {
  const stream = newAgent().stream('Refund order 17');
  for await (const event of stream) {
    if (event.type !== 'permission_request') continue;
    console.log(`${event.tool} is waiting for approval`);
    await stream.detach();
    return { runId: await stream.runId, callId: event.id };
  }
  throw new Error('The run ended without asking');
}

const { runId, callId } = await requestRefund();

// These two ids are all that is needed from here on, even days later.
const later = newAgent();
await later.decide(runId, callId, { approved: true });
console.log((await later.attach(runId)).text);
