import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec';
import { ConfigError, messageOf } from './errors.js';

export type JsonSchema = { readonly [keyword: string]: unknown; readonly '~standard'?: undefined };

/** A Standard Schema that can describe itself as JSON Schema (Zod 4, ArkType), or plain JSON Schema. */
export type Schema<T = unknown> = StandardSchemaV1<unknown, T> | JsonSchema;

/** The JSON Schema, as text, of what `schema` accepts. */
export function describe(schema: Schema, subject: string): string {
  try {
    const standard = schema['~standard'];
    if (!standard) return JSON.stringify(schema);
    const { jsonSchema }: Partial<StandardJSONSchemaV1.Props> = standard;
    if (!jsonSchema) throw new Error(`this ${standard.vendor} schema has no JSON Schema form; pass plain JSON Schema`);
    return JSON.stringify(jsonSchema.input({ target: 'draft-2020-12' }));
  } catch (error) {
    throw new ConfigError('invalid_schema', `The schema of ${subject} is unusable: ${messageOf(error)}`);
  }
}

/**
 * Parses JSON that the server has checked against `describe(schema)`. A Standard Schema then applies what JSON
 * Schema cannot: defaults, transforms and refinements.
 */
export async function parse<T>(schema: Schema<T> | undefined, json: string): Promise<T> {
  const value = JSON.parse(json);
  const standard = schema?.['~standard'];
  if (!standard) return value;
  const result = await standard.validate(value);
  if (result.issues) throw new Error(result.issues.map(showIssue).join('; '));
  return result.value;
}

function showIssue({ path = [], message }: StandardSchemaV1.Issue): string {
  const keys = path.map((segment) => String(typeof segment === 'object' ? segment.key : segment));
  return keys.length > 0 ? `${keys.join('.')}: ${message}` : message;
}
