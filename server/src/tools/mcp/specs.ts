import { hash } from 'node:crypto';
import type { Tool as McpTool } from '@modelcontextprotocol/sdk/types.js';
import { encodeSettings } from '#client-internal';
import type { ToolSpec } from '#proto';
import { present } from '../../loop/state.js';
import type { McpEndpoint } from './endpoint.js';

const MAX_NAME_CHARS = 64;

/** MCP allows dots and longer names than models do. A hash keeps names that were changed apart. */
export function toolNameOf(prefix: string, name: string): string {
  const wanted = prefix + name;
  const allowed = wanted.replace(/[^\w-]/g, '_');
  if (allowed === wanted && wanted.length <= MAX_NAME_CHARS) return wanted;
  const suffix = hash('sha256', name).slice(0, 6);
  return `${allowed.slice(0, MAX_NAME_CHARS - suffix.length - 1)}_${suffix}`;
}

/** As in MCP, a tool that says nothing of itself writes, destroys, and is not safe to repeat. */
export function specOf(tool: McpTool, { prefix, overrides }: Pick<McpEndpoint, 'prefix' | 'overrides'>): ToolSpec {
  const { readOnlyHint = false, destructiveHint = true, idempotentHint = false } = tool.annotations ?? {};
  const override = Object.hasOwn(overrides, tool.name) ? overrides[tool.name] : undefined;
  const readOnly = override?.readOnly ?? readOnlyHint;
  // The other two hints mean nothing on a tool that claims to be read-only, even if the operator knows better.
  const dangerous = override?.dangerous ?? (!readOnly && (readOnlyHint || destructiveHint));
  const harmless = readOnly ? 'low' : 'medium';
  const declared = {
    ...override,
    name: toolNameOf(prefix, tool.name),
    description: override?.description ?? tool.description ?? tool.title,
    schema: tool.inputSchema,
    readOnly,
    dangerous,
    idempotent: override?.idempotent ?? (!readOnlyHint && idempotentHint),
    risk: override?.risk ?? (dangerous ? 'high' : harmless),
    handler() {},
  };
  return present(encodeSettings({ tools: [declared] }).tools?.tools[0], 'tool');
}
