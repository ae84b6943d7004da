import { type ArtifactRef, decodeAttachment, plainRef, type StoredAttachment } from './attachments.js';
import type * as content from './gen/fenceline/v1/content_pb.js';
import type * as wire from './gen/fenceline/v1/event_pb.js';
import type { PermissionRequest } from './permission.js';

export interface Usage {
  /** Excludes cached tokens. */
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens?: number;
  cacheWriteTokens?: number;
}

// Both lists are in the order of the protocol's enums, which start at 1.
export const risks = ['low', 'medium', 'high'] as const;
const stopReasons = ['end_turn', 'max_steps', 'tool_error', 'aborted', 'permission_denied'] as const;

export type Risk = (typeof risks)[number];
export type StopReason = (typeof stopReasons)[number];

export interface ToolFailure {
  /** `tool_failed`, `unknown_tool`, `invalid_input`, `permission_denied`, `not_run` or `outcome_unknown`. */
  code: string;
  message: string;
}

export interface RunFailure {
  code: string;
  message: string;
  usage: Usage;
  partialText: string;
}

export type ToolCall = { type: 'tool_call'; id: string; tool: string; input: unknown };
export type ToolError = { type: 'tool_error'; id: string; tool: string; error: ToolFailure };
export type ToolResult = {
  type: 'tool_result';
  id: string;
  tool: string;
  output: unknown;
  attachments?: StoredAttachment[];
  /** Set when `output` is only the beginning of a large output. */
  fullOutput?: ArtifactRef;
};

export type AgentEvent =
  | { type: 'text_delta'; delta: string }
  | { type: 'thinking'; delta: string }
  /** A repeat for the same step voids the deltas that the step streamed before. */
  | { type: 'step_start'; step: number; attempt: number }
  | { type: 'step_end'; step: number }
  | ToolCall
  | ToolResult
  | ToolError
  | ({ type: 'permission_request'; id: string } & PermissionRequest)
  | { type: 'done'; usage: Usage; stopReason: StopReason }
  | { type: 'error'; error: RunFailure };

/** Returns nothing for a kind that is newer than this client. */
export function decodeEvent({ kind }: wire.AgentEvent): AgentEvent | undefined {
  switch (kind.case) {
    case 'textDelta':
      return { type: 'text_delta', delta: kind.value.delta };
    case 'thinking':
      return { type: 'thinking', delta: kind.value.delta };
    case 'stepStart':
      return { type: 'step_start', step: kind.value.step, attempt: kind.value.attempt };
    case 'stepEnd':
      return { type: 'step_end', step: kind.value.step };
    case 'toolCall':
      return decodeToolCall(kind.value);
    case 'toolResult':
      return decodeToolResult(kind.value.id, kind.value.outputJson, kind.value);
    case 'toolError':
      return decodeToolError(kind.value.id, kind.value.tool, kind.value.error);
    case 'permissionRequest':
      return { type: 'permission_request', id: kind.value.id, ...decodePermissionRequest(kind.value) };
    case 'done': {
      const stopReason = stopReasons[kind.value.stopReason - 1];
      if (!stopReason) throw new Error(`the server sent the unknown stop reason ${kind.value.stopReason}`);
      return { type: 'done', usage: decodeUsage(kind.value.usage), stopReason };
    }
    case 'error': {
      const { code, message, usage, partialText } = kind.value;
      return { type: 'error', error: { code, message, usage: decodeUsage(usage), partialText } };
    }
    default:
      return undefined;
  }
}

export function decodeToolCall({ id, tool, inputJson }: wire.ToolCallEvent | content.ToolCall): ToolCall {
  return { type: 'tool_call', id, tool, input: parseOrKeep(inputJson) };
}

export function decodeToolResult(
  id: string,
  outputJson: string,
  { tool, attachments, fullOutput }: wire.ToolResultEvent | content.ToolResult,
): ToolResult {
  const result: ToolResult = { type: 'tool_result', id, tool, output: parseOrKeep(outputJson) };
  if (attachments.length > 0) result.attachments = attachments.map(decodeAttachment);
  if (fullOutput) result.fullOutput = plainRef(fullOutput);
  return result;
}

export function decodeToolError(id: string, tool: string, error: content.ToolFailure | undefined): ToolError {
  return { type: 'tool_error', id, tool, error: { code: error?.code ?? '', message: error?.message ?? '' } };
}

export function decodePermissionRequest(request: wire.PermissionRequest): PermissionRequest {
  const { tool, inputJson, dangerous, risk } = request;
  return { tool, input: parseOrKeep(inputJson), dangerous, risk: risks[Math.max(risk - 1, 0)] ?? 'high' };
}

function decodeUsage(usage: content.Usage | undefined): Usage {
  const { inputTokens = 0, outputTokens = 0, cacheReadTokens, cacheWriteTokens } = usage ?? {};
  return {
    inputTokens: Number(inputTokens),
    outputTokens: Number(outputTokens),
    ...(cacheReadTokens !== undefined && { cacheReadTokens: Number(cacheReadTokens) }),
    ...(cacheWriteTokens !== undefined && { cacheWriteTokens: Number(cacheWriteTokens) }),
  };
}

/** A model can write input that is not JSON; its event then shows the text. */
function parseOrKeep(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return json;
  }
}
