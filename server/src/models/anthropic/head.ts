import { transformJSONSchema } from '@anthropic-ai/sdk/lib/transform-json-schema';
import type { Prompt, PromptTool } from '#proto';
import { isObject, type JsonObject } from '../../json.js';
import { schemaOf, withSchemaInWords } from '../kit/content.js';
import { parseExact } from '../kit/exact-json.js';
import { listMember, members, str } from '../kit/json.js';
import { hostedToolsIn, mergeParams, objectParam, type ParamRules } from '../kit/params.js';
import { describesObject, schemasIn } from '../kit/schemas.js';
import { generationOf, thinkingFields } from './generations.js';

export const paramRules: ParamRules = {
  reserved: ['model', 'messages', 'system', 'stream'],
  open: [
    'max_tokens',
    'stop_sequences',
    'thinking',
    'output_config',
    'tool_choice',
    'tools',
    'cache_control',
    'metadata',
  ],
  hostedTools: ['web_search', 'web_fetch', 'code_execution'],
};

/** A Messages request up to its first message. */
export function head(model: string, operatorParams: JsonObject, prompt: Prompt): string {
  const { tools: hosted, ...params } = mergeParams(operatorParams, prompt.paramsJson, paramRules);
  const generation = generationOf(model);
  const maxTokens = params.max_tokens ?? generation.defaultMaxTokens;
  const { thinking, effort } = thinkingFields(generation, prompt.thinking, Number(maxTokens));
  const schemaJson = prompt.outputSchemaJson;
  const schema = schemaJson ? enforceable(schemaJson) : undefined;
  const system = schemaJson && !schema ? withSchemaInWords(prompt.systemPrompt, schemaJson) : prompt.systemPrompt;
  const output = {
    effort,
    ...objectParam(params.output_config),
    ...(schema && { format: { type: 'json_schema', schema } }),
  };
  const tools = [...prompt.tools.map(toolJson), ...hostedToolsIn(hosted)];
  const toolChoice = prompt.summary ? { type: 'none' } : params.tool_choice;
  const fields = members({
    model,
    cache_control: { type: 'ephemeral' },
    thinking,
    ...params,
    max_tokens: maxTokens,
    output_config: Object.values(output).some(Boolean) ? output : undefined,
    tool_choice: tools.length > 0 ? toolChoice : undefined,
    system: system.trim() ? system.toWellFormed() : undefined,
  });
  return `{${fields}${listMember('tools', tools)}"messages":[`;
}

const toolJson = (tool: PromptTool): string =>
  `{"name":${str(tool.name)},"description":${str(tool.description)},"input_schema":${schemaOf(tool)}}`;

/**
 * The schema in the subset that the API enforces, unless that would rule out right answers: the
 * API closes every object, which empties a map, and it refuses recursion.
 */
function enforceable(schemaJson: string): JsonObject | undefined {
  const isMap = (schema: JsonObject): boolean =>
    describesObject(schema) &&
    Boolean(!isObject(schema.properties) || schema.additionalProperties || schema.patternProperties);
  const root = parseExact<JsonObject>(schemaJson);
  const lossy = schemasIn(root).some((schema) => '$ref' in schema || isMap(schema));
  try {
    return lossy ? undefined : transformJSONSchema(root);
  } catch {
    // It throws for a schema that leaves a value's type open.
    return undefined;
  }
}
