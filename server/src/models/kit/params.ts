import { ConfigError } from '#client';
import { RejectionReason } from '#proto';
import { quote } from '../../errors.js';
import { isObject, type JsonObject, tryParse } from '../../json.js';
import { parseExact, printExact } from './exact-json.js';
import { Rejected } from './rejections.js';

/**
 * Which request fields `params` may set. Callers get a list of what is allowed, because the
 * operator's key also reaches stored conversations, files and other models.
 */
export interface ParamRules {
  /** The adapter writes these; no one else may. */
  readonly reserved: readonly string[];
  /** A run may set these. The operator may set any that is not reserved. */
  readonly open: readonly string[];
  /** A run's `tools` may hold these types, with or without a version suffix. */
  readonly hostedTools: readonly string[];
}

export function checkOperatorParams(params: JsonObject, { reserved }: ParamRules): JsonObject {
  const name = reserved.find((field) => field in params);
  if (name) throw new ConfigError('invalid_params', `params cannot set "${name}", which the adapter writes`);
  if (params.tools === undefined || Array.isArray(params.tools)) return params;
  throw new ConfigError('invalid_params', 'params.tools must be a list');
}

const SECRET_FIELD = /authorization|headers|secret|password|token$|api_?key/i;

/** For `ModelInfo`, which is stored and exported. Params can hold credentials, such as an MCP server's. */
export const publicParams = (params: JsonObject): string =>
  JSON.stringify(params, (name, value) => (SECRET_FIELD.test(name) ? '[redacted]' : value));

/** Says what is wrong with a run's params, if anything. */
export function paramsProblem(json: string, { open, hostedTools }: ParamRules): string | undefined {
  const params = tryParse(json || '{}');
  if (!isObject(params)) return 'params must be a JSON object';
  const name = Object.keys(params).find((field) => !open.includes(field));
  if (name !== undefined) return `params cannot set ${quote(name)}; this model takes ${open.join(', ')}`;
  const hosted = (tool: unknown): boolean =>
    isObject(tool) && hostedTools.includes(String(tool.type).replace(/(_[\d_]+)$/, ''));
  if (params.tools === undefined || (Array.isArray(params.tools) && params.tools.every(hosted))) return undefined;
  return `params.tools must be a list of hosted tools, of type ${hostedTools.join(', ')}`;
}

/** The operator's params under a run's. */
export function mergeParams(operator: JsonObject, json: string, rules: ParamRules): JsonObject {
  if (!json) return operator;
  const problem = paramsProblem(json, rules);
  if (problem) throw new Rejected(RejectionReason.PROVIDER_ERROR, problem);
  return { ...operator, ...parseExact<JsonObject>(json) };
}

/** The entries of `params.tools`, as JSON text. */
export const hostedToolsIn = (tools: unknown): string[] => (Array.isArray(tools) ? tools.map(printExact) : []);

/** A param that holds an object, for the adapter to add fields to. */
export const objectParam = (value: unknown): JsonObject => (isObject(value) ? value : {});
