import type { Prompt } from '#proto';
import { isObject, type JsonObject, tryParse } from '../../json.js';
import { withSchemaInWords } from '../kit/content.js';
import { describesObject, schemasIn } from '../kit/schemas.js';

const NOT_STRICT = ['oneOf', 'allOf', 'not', 'if', 'patternProperties', 'propertyNames', 'prefixItems', 'uniqueItems'];

/** Strict mode refuses an open object, an optional property, an untyped value and some keywords. */
function suitsStrictMode(schema: JsonObject): boolean {
  if (NOT_STRICT.some((keyword) => keyword in schema) || !(schema.type || schema.anyOf || schema.$ref)) return false;
  if (!describesObject(schema)) return true;
  const { properties, required, additionalProperties } = schema;
  if (additionalProperties !== false || !isObject(properties) || !Array.isArray(required)) return false;
  return Object.keys(properties).every((name) => required.includes(name));
}

/**
 * How a request asks for its output schema: in `format`, the members of a `json_schema` object,
 * or else in the system prompt. The API takes only an object schema.
 */
export function outputFormat(prompt: Prompt, native = true): { system: string; format?: string } {
  const { systemPrompt, outputSchemaJson } = prompt;
  if (!outputSchemaJson) return { system: systemPrompt };
  const schema = tryParse(outputSchemaJson);
  if (!native || !isObject(schema) || schema.type !== 'object') {
    return { system: withSchemaInWords(systemPrompt, outputSchemaJson) };
  }
  const strict = schemasIn(schema).every(suitsStrictMode);
  return { system: systemPrompt, format: `"name":"output","strict":${strict},"schema":${outputSchemaJson}` };
}
