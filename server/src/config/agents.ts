import type { z } from 'zod';
import type { Schema, Tool } from '#client';
import { encodeSettings } from '#client-internal';
import { type AgentSettings, PermissionMode } from '#proto';
import type { Limits } from '../limits.js';
import { checkSettings } from '../runtime/check-settings.js';
import { runFunctionTool } from '../tools/function-tool.js';
import type { HostAgent } from '../tools/host-agent.js';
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
export function buildAgent(config: AgentConfig, limits: Limits): HostAgent {
  const { description = '', permission = 'auto', approver, tools = [], ...rest } = config;
  const settings: AgentSettings = { ...encodeSettings({ ...rest, tools }), permission: modes[permission], approver };
  checkSettings(limits, settings);
  const functions = new Map(tools.map((tool) => [tool.name, tool]));
  return {
    description,
    settings: async () => settings,
    async runTool(call) {
      const tool = functions.get(call.tool);
      if (!tool) throw new Error(`The agent no longer has a tool named ${call.tool}`);
      return runFunctionTool(tool, call);
    },
  };
}
