import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { ConfigError, messageOf } from './errors.js';
import { risks } from './events.js';
import * as wire from './gen/fenceline/v1/settings_pb.js';
import type { Permission, PermissionHandler } from './permission.js';
import { describe, type Schema } from './schema.js';
import type { Tool } from './tool.js';

/** In a session, a setting that is left out keeps its earlier value. */
export interface AgentSettings<Output = unknown> {
  /** `provider/name`, a bare `claude-…` or `gpt-…`, `scripted`, or the name of a configured model. */
  readonly model?: string;
  readonly systemPrompt?: string;
  readonly tools?: readonly Tool[];
  /** Defaults to `auto`, which denies dangerous and high-risk tools. A handler is asked about every call. */
  readonly permission?: Permission;
  /** Answers for `permission: 'ask'`, and for a host agent that asks. */
  readonly onPermission?: PermissionHandler;
  readonly thinking?: 'auto' | 'high' | 'off';
  /** Defaults to 50. */
  readonly maxSteps?: number;
  /** For the model's adapter. */
  readonly params?: Readonly<Record<string, unknown>>;
  /** Makes the answer JSON that satisfies this schema, and gives it as `result.output`. */
  readonly output?: Schema<Output>;
  /** Tokens of every kind that one run may use. */
  readonly tokenBudget?: number;
  /** Stop after this many steps running in which every call failed. Defaults to 3; 0 never stops. */
  readonly maxFailedSteps?: number;
  /** New attempts, per step, after rate limits and provider faults. Defaults to 5. */
  readonly maxRetries?: number;
  /** New attempts, per step, after one whose outcome is unknown. Defaults to 2. */
  readonly maxUnknownRetries?: number;
}

/** Throws `ConfigError` for what the protocol cannot express. The server checks the rest. */
export function encodeSettings(settings: AgentSettings<unknown>): wire.AgentSettings {
  const { tools, output, params } = settings;
  const tokenBudget = count('tokenBudget', settings.tokenBudget, Number.MAX_SAFE_INTEGER);
  return create(wire.AgentSettingsSchema, {
    model: text('model', settings.model),
    systemPrompt: text('systemPrompt', settings.systemPrompt),
    tools: tools && { tools: tools.map(encodeTool) },
    ...encodePermission(settings),
    thinking: choice('thinking', settings.thinking, ['auto', 'high', 'off']),
    maxSteps: count('maxSteps', settings.maxSteps),
    paramsJson: params && encodeParams(params),
    outputSchemaJson: output && describe(output, 'the output'),
    tokenBudget: tokenBudget === undefined ? undefined : BigInt(tokenBudget),
    maxFailedSteps: count('maxFailedSteps', settings.maxFailedSteps),
    maxRetries: count('maxRetries', settings.maxRetries),
    maxUnknownRetries: count('maxUnknownRetries', settings.maxUnknownRetries),
  });
}

function encodePermission(settings: AgentSettings<unknown>): { permission?: wire.PermissionMode; approver?: string } {
  const { permission, onPermission } = settings;
  const approver = "the caller's permission handler";
  if (typeof permission === 'function') return { permission: wire.PermissionMode.ASK_ALL, approver };
  if (permission !== 'ask') return { permission: choice('permission', permission, ['auto', 'readonly', 'ask']) };
  if (typeof onPermission === 'function') return { permission: wire.PermissionMode.ASK, approver };
  throw new ConfigError('approver_required', "permission: 'ask' needs an onPermission handler to ask");
}

function encodeTool(tool: Tool): MessageInitShape<typeof wire.ToolSpecSchema> {
  const subject = `tool ${JSON.stringify(tool.name)}`;
  if (typeof tool.handler !== 'function') throw invalid(`The handler of ${subject}`, 'a function');
  choice(`onError of ${subject}`, tool.onError, ['continue', 'stop']);
  return {
    name: text("A tool's name", tool.name),
    description: text(`The description of ${subject}`, tool.description),
    inputSchemaJson: tool.schema && describe(tool.schema, subject),
    readOnly: tool.readOnly === true,
    idempotent: tool.idempotent === true,
    dangerous: Boolean(tool.dangerous),
    risk: choice(`The risk of ${subject}`, tool.risk, risks),
    timeoutMs: count(`timeoutMs of ${subject}`, tool.timeoutMs),
    stopOnError: tool.onError === 'stop',
  };
}

function encodeParams(params: unknown): string {
  try {
    return JSON.stringify(params);
  } catch (error) {
    throw new ConfigError('invalid_params', `params must be JSON: ${messageOf(error)}`);
  }
}

export const invalid = (name: string, expected: string): ConfigError =>
  new ConfigError('invalid_option', `${name} must be ${expected}`);

/** `names` lists a protocol enum's values in order, from 1. */
export function choice(name: string, value: string | undefined, names: readonly string[]): number | undefined {
  if (value === undefined) return undefined;
  if (names.includes(value)) return names.indexOf(value) + 1;
  throw invalid(name, `one of ${names.join(', ')}, not ${JSON.stringify(value)}`);
}

export function count(name: string, value: number | undefined, most = 2 ** 31 - 1): number | undefined {
  if (value === undefined || (Number.isInteger(value) && value >= 0 && value <= most)) return value;
  throw invalid(name, `a whole number from 0 to ${most}, not ${value}`);
}

export function text<Value extends string | undefined>(name: string, value: Value): Value {
  if (value === undefined || typeof value === 'string') return value;
  throw invalid(name, 'a string');
}
