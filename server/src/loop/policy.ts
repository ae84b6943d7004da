import { create } from '@bufbuild/protobuf';
import type { Pin } from '#log';
import { type AgentSettings, PermissionMode, Risk, type ToolSpec, ToolSpecSchema } from '#proto';

/** A run's settings with their defaults filled in. */
export interface Policy {
  readonly tools: ReadonlyMap<string, ToolSpec>;
  readonly permission: PermissionMode;
  readonly maxSteps: number;
  readonly tokenBudget: bigint;
  readonly outputSchemaJson: string;
  readonly maxFailedSteps: number;
  readonly maxUnknownRetries: number;
  readonly maxRetries: number;
}

export const TOOL_NAME = /^[A-Za-z0-9_-]{1,64}$/;
export const DEFAULT_TOOL_TIMEOUT_MS = 120_000;

/** Offered to the model once a tool's output has been cut short. */
export const readOutputTool: ToolSpec = create(ToolSpecSchema, {
  name: 'fenceline_read_output',
  description: 'Reads on in a tool output that was cut short.',
  inputSchemaJson: JSON.stringify({
    type: 'object',
    properties: { output: { type: 'string' }, offset: { type: 'integer', minimum: 0 } },
    required: ['output', 'offset'],
    additionalProperties: false,
  }),
  readOnly: true,
});

export function policyOf({ settings }: Pin, overrides?: AgentSettings): Policy {
  const tools = [...(settings?.tools?.tools ?? []), readOutputTool];
  return {
    tools: new Map(tools.map((tool) => [tool.name, tool])),
    permission: overrides?.permission || settings?.permission || PermissionMode.AUTO,
    maxSteps: overrides?.maxSteps ?? settings?.maxSteps ?? 50,
    tokenBudget: overrides?.tokenBudget ?? settings?.tokenBudget ?? 0n,
    outputSchemaJson: settings?.outputSchemaJson ?? '',
    maxFailedSteps: settings?.maxFailedSteps ?? 3,
    maxUnknownRetries: settings?.maxUnknownRetries ?? 2,
    maxRetries: settings?.maxRetries ?? 5,
  };
}

export function permissionFor(mode: PermissionMode, tool: ToolSpec): 'allow' | 'deny' | 'ask' {
  // It only shows more of a result that the model was already allowed to get.
  if (tool === readOutputTool) return 'allow';
  const safe = !tool.dangerous && tool.risk !== Risk.HIGH;
  switch (mode) {
    case PermissionMode.ASK_ALL:
      return 'ask';
    case PermissionMode.ASK:
      return safe && tool.readOnly ? 'allow' : 'ask';
    case PermissionMode.READONLY:
      return safe && tool.readOnly ? 'allow' : 'deny';
    default:
      return safe ? 'allow' : 'deny';
  }
}
