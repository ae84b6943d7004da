// A server process with default settings, and the public client in this one. Options vary one thing each:
//   plain, grpc            no Exchange: the client over HTTP/1.1, or @grpc/grpc-js
//   cluster                a second server runs, and hears of every commit
//   two-nodes              every call goes to the next of two servers
//   embedded, far          the embedded database, or 2 ms of added round trip to Postgres
//   big, many-tools        100 KB tool results, or 50 tools
//   openai, bridge, remote another adapter
//   host-tool              the tool runs in the server
//   quiet                  no logs and no metrics
import { openSync } from 'node:fs';
import { join } from 'node:path';
import { createConnectTransport } from '@connectrpc/connect-node';
import { Agent, tool } from '../../dist/client-ts/src/node.js';
import { fetchPage, MODEL, TOOL } from '../harness/job.mjs';
import { pathTo, startService } from '../harness/processes.mjs';
import { grpcRunner } from './fenceline-grpc.mjs';

const CLI = pathTo('../dist/server/src/cli/main.js');
const token = 'bench-token-0123456789';

export async function start({ options, providerUrl, databaseUrl, folder }) {
  const has = (option) => options.includes(option);
  const children = [];
  const log = openSync(join(folder, 'server.log'), 'a');
  const serve = async (args, env) => children[children.push(await startService(args, env, log)) - 1];
  const env = {
    FENCELINE_TOKEN: token,
    FENCELINE_ADAPTER_TOKEN: token,
    FENCELINE_HOME: folder,
    FENCELINE_DATABASE_URL: has('embedded') ? '' : databaseUrl,
    ANTHROPIC_API_KEY: 'bench',
    ANTHROPIC_BASE_URL: providerUrl,
    OPENAI_BASE_URL: `${providerUrl}/v1`,
    ...(has('quiet') && { FENCELINE_LOG_LEVEL: 'silent', FENCELINE_METRICS: 'off' }),
  };
  if (has('far')) env.FENCELINE_DATABASE_URL = (await serve([pathTo('harness/far-database.mjs'), databaseUrl])).url;
  if (has('remote'))
    env.ADAPTER_URL = (await serve([CLI, 'adapter', 'anthropic', '--model', MODEL, '--port', '0'], env)).url;
  const custom = ['bridge', 'remote', 'host-tool'].some(has);
  const command = custom ? [pathTo('contenders/fenceline-host.mjs')] : [CLI, 'serve', '--port', '0'];
  const server = await serve(command, env);
  const second = has('cluster') || has('two-nodes') ? await serve(command, env) : undefined;
  const transport = has('two-nodes') ? roundRobin([server.url, second.url]) : undefined;

  const handler = (input) => fetchPage(input, has('big') ? 100_000 : 1024);
  const spare = (i) => tool({ ...TOOL, name: `spare_${i}`, schema: { ...TOOL.schema, title: `Spare ${i}` }, handler });
  const tools = [tool({ ...TOOL, handler }), ...Array.from({ length: has('many-tools') ? 49 : 0 }, (_, i) => spare(i))];
  const model = has('bridge') || has('remote') ? 'custom' : `${has('openai') ? 'openai' : 'anthropic'}/${MODEL}`;
  const settings = has('host-tool') ? { agent: 'archivist' } : { model, tools, maxSteps: 10_000 };
  const agent = new Agent({ url: server.url, token, transport, exchange: !has('plain'), ...settings });

  async function run(prompt, onDelta) {
    const stream = agent.stream(prompt);
    for await (const event of stream) if (event.type === 'text_delta') onDelta(event.delta);
    return (await stream).text;
  }

  return {
    streams: true,
    serverPid: server.pid,
    run: has('grpc') ? grpcRunner(server.url, token, model) : run,
    async stop() {
      for (const child of children.reverse()) await child.stop();
    },
  };
}

function roundRobin(urls) {
  const transports = urls.map((baseUrl) => createConnectTransport({ baseUrl, httpVersion: '2' }));
  let calls = 0;
  const next = () => transports[calls++ % transports.length];
  return { unary: (...args) => next().unary(...args), stream: (...args) => next().stream(...args) };
}
