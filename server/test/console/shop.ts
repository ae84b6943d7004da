import { setTimeout as sleep } from 'node:timers/promises';
import { tool } from '#client';
import { startHost } from '../support/host.js';

export const PIXEL = Buffer.from(
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==',
  'base64',
);

/** Parsing it would change the payment's number. */
const REFUND = '{"order":"A-1042","payment":9007199254740993,"cents":4900}';

const schema = { type: 'object' };
const lookup = (name: string, ms: number, output: unknown) =>
  tool({ name, description: name, schema, readOnly: true, handler: () => sleep(ms, output) });

const support = [
  {
    thinking: 'I should see the order and the policy before I promise anything.',
    text: 'Let me look at the order.',
    delayMs: 500,
    usage: { inputTokens: 1840, outputTokens: 96 },
    toolCalls: [
      { tool: 'find_order', input: { order: 'A-1042' } },
      { tool: 'search_policy', input: { query: 'damaged on arrival' } },
    ],
  },
  {
    text: 'The lamp came **two days ago**, so the damage policy covers it:\n\n| Item | Paid | Refund |\n|---|---|---|\n| Desk lamp | $49.00 | in full |',
    delayMs: 400,
    fail: { code: 'rate_limited', times: 1, retryAfterMs: 500 },
    usage: { inputTokens: 410, outputTokens: 132, cacheReadTokens: 1840 },
    toolCalls: [{ tool: 'refund', inputJson: REFUND }],
  },
];

/** A host with an agent that asks before it refunds, and a schedule. */
export async function startShop() {
  const refunds: string[] = [];
  const refund = tool({
    ...{ name: 'refund', description: 'Refund an order', schema, dangerous: true, risk: 'high' },
    handler: (_, { runId }) => refunds.push(runId) && 'Refunded $49.00',
  });
  const tools = [
    lookup('find_order', 250, { item: 'Desk lamp' }),
    lookup('search_policy', 450, 'Refund in full'),
    refund,
  ];
  const node = await startHost({
    agents: {
      support: {
        ...{ description: 'Answers customers, and asks before it refunds', model: 'scripted', tools },
        ...{ permission: 'ask', approver: 'the support lead', params: { script: support } },
      },
      digest: { description: 'Sums up open tickets', model: 'scripted' },
    },
    schedules: {
      yearly: { agent: 'digest', cron: '0 9 1 3 *', timezone: 'Europe/Berlin', input: 'What is new?' },
    },
  });
  return { ...node, refunds };
}

export type Shop = Awaited<ReturnType<typeof startShop>>;
