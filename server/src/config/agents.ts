import { create } from '@bufbuild/protobuf';
import type { z } from 'zod';
import type { Schema, Tool } from '#client';
import { encodeSettings } from '#client-internal';
import { type AgentSettings, PermissionMode, ToolSetSchema } from '#proto';
import { Refusal } from '../errors.js';
import type { Limits } from '../limits.js';
import { checkSettings } from '../runtime/requests/check-settings.js';
import { runFunctionTool } from '../tools/function-tool.js';
import type { HostAgent } from '../tools/host-agent.js';
import type { McpServer } from '../tools/mcp/server.js';
import type { agentSchema } from './schema.js';

export interface AgentConfig extends Omit<z.input<typeof agentSchema>, 'output'> {
  /** Made with `tool()`. They run in this process. */
  readonly tools?: readonly Tool[];
  readonly output?: Schema;
}

const modes = {
  auto: PermissionMode.AUTO,
  readonly: PermissionMode.READONLY,
  ask: PermissionMode.ASK,
  askAll: PermissionMode.ASK_ALL,
};

/** Throws what a run would be refused with. */
export function buildAgent(
  config: AgentConfig,
  servers: readonly McpServer[],
  limits: Limits,
  secrets: readonly string[],
): HostAgent {
  const { description = '', permission = 'auto', approver, tools = [], ...rest } = config;
  const own: AgentSettings = { ...encodeSettings({ ...rest, tools }), permission: modes[permission], approver };
  checkSettings(limits, own);
  const functions = new Map(tools.map((tool) => [tool.name, tool]));
  return {
    description,
    async settings() {
      if (servers.length === 0) return own;
      const specs = [own.tools?.tools ?? [], ...servers.map((server) => server.specs())];
      return { ...own, tools: create(ToolSetSchema, { tools: specs.flat() }) };
    },
    async runTool(call) {
      const tool = functions.get(call.tool);
      if (tool) return runFunctionTool(tool, call, secrets);
      const server = servers.find((other) => other.offers(call.tool));
      if (!server) throw new Error(`The agent no longer has a tool named ${call.tool}`);
      return server.call(call);
    },
  };
}

/** Once its MCP servers have listed their tools, names can clash. */
export async function checkTools(agent: HostAgent, limits: Limits): Promise<void> {
  try {
    checkSettings(limits, await agent.settings());
  } catch (error) {
    if (!(error instanceof Refusal && error.code === 'tools_unavailable')) throw error;
  }
}
