import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { onTestFinished } from 'vitest';
import { configFile } from '../agents/support.js';
import { MODEL } from '../cluster/rig/cluster.js';
import { HOST_AGENT, PATIENT, toolMsOf } from './jobs.js';
import type { Note } from './load.js';
import { randomOf } from './random.js';

/** The callers' tools again, on an MCP server that no fault strikes, and a config whose agent has them. */
export async function startHostTools(seed: number, idempotentHint = false) {
  const hints = { look: { readOnlyHint: true }, charge: { destructiveHint: false, idempotentHint }, refund: {} };
  const inputSchema = { type: 'object' };
  const tools = Object.entries(hints).map(([name, annotations]) => ({ name, annotations, inputSchema }));
  const notes: Note[] = [];

  async function callTool({ params: { name: tool, arguments: input, _meta: meta } }) {
    const output = randomUUID();
    const [callId, idempotencyKey] = [meta['fenceline/callId'], meta['fenceline/idempotencyKey']];
    notes.push({ type: 'tool', job: input.job, tool, callId, idempotencyKey, output });
    await sleep(toolMsOf(randomOf(seed, 'host tool', notes.length)));
    return { content: [{ type: 'text', text: output }] };
  }

  const http = createServer(async (request, response) => {
    if (request.method !== 'POST') return void response.writeHead(405).end();
    const server = new Server({ name: 'shop', version: '1' }, { capabilities: { tools: {} } });
    server.setRequestHandler(ListToolsRequestSchema, () => ({ tools }));
    server.setRequestHandler(CallToolRequestSchema, callTool);
    const transport = new StreamableHTTPServerTransport({ enableJsonResponse: true });
    await server.connect(transport);
    await transport.handleRequest(request, response);
  });
  await once(http.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => http.close().closeAllConnections());

  const agent = { ...PATIENT, model: MODEL, mcpServers: ['shop'], approver: 'the callers' };
  const shop = { url: `http://127.0.0.1:${http.address().port}`, prefix: '' };
  return { notes, config: configFile({ mcpServers: { shop }, agents: { [HOST_AGENT]: agent } }) };
}
