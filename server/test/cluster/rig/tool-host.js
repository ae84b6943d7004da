// Takes the place of `fenceline serve`, with an agent whose tools run on the node. Each start
// adds a line to the file LEDGER, and the tool returns once that file says "release".
import { appendFileSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { tool } from 'fenceline';
import { createHost } from 'fenceline/server';

const options = { port: { type: 'string' }, 'lease-ms': { type: 'string' } };
const { values } = parseArgs({ options, allowPositionals: true });

const held = (name, traits) =>
  tool({
    name,
    description: name,
    schema: { type: 'object' },
    ...traits,
    async handler(_, { idempotencyKey }) {
      appendFileSync(process.env.LEDGER, `${idempotencyKey}\n`);
      while (!readFileSync(process.env.LEDGER, 'utf8').includes('release')) await sleep(20);
      return 'ok';
    },
  });

const host = await createHost({
  timing: { leaseMs: Number(values['lease-ms']) },
  agents: { clerk: { model: 'claude-sonnet-4-6', tools: [held('charge'), held('upsert', { idempotent: true })] } },
});
process.once('SIGTERM', () => host.close().finally(() => process.exit()));
console.log(`listening on ${await host.listen({ port: Number(values.port) })}`);
