// A server built with createHost, for the variants that need code.
import { createAnthropic } from '@ai-sdk/anthropic';
import { tool } from '../../dist/client-ts/src/node.js';
import { aiSdk, createHost, remote } from '../../dist/server/src/index.js';
import { fetchPage, MODEL, TOOL } from '../harness/job.mjs';

const { ANTHROPIC_BASE_URL, ADAPTER_URL, FENCELINE_ADAPTER_TOKEN } = process.env;
const bridged = (fetch) => createAnthropic({ fetch, apiKey: 'bench', baseURL: `${ANTHROPIC_BASE_URL}/v1` })(MODEL);
const custom = ADAPTER_URL
  ? await remote({ url: ADAPTER_URL, token: FENCELINE_ADAPTER_TOKEN })
  : aiSdk({ model: bridged });
const tools = [tool({ ...TOOL, handler: (input) => fetchPage(input) })];

const host = await createHost({
  models: { custom },
  agents: { archivist: { model: `anthropic/${MODEL}`, tools, maxSteps: 10_000 } },
});
process.once('SIGTERM', () => host.close().then(() => process.exit()));
console.log(`listening on ${await host.listen({ port: 0 })}`);
