import { isObject, type JsonObject } from '../../json.js';

const SCHEMA_MAPS = ['properties', '$defs', 'definitions'];
const SCHEMA_SLOTS = ['items', 'prefixItems', 'anyOf', 'oneOf', 'allOf'];

/** A schema and every schema inside it that describes a value. */
export function schemasIn(schema: unknown): JsonObject[] {
  if (Array.isArray(schema)) return schema.flatMap(schemasIn);
  if (!isObject(schema)) return [];
  const named = SCHEMA_MAPS.flatMap((key) => (isObject(schema[key]) ? Object.values(schema[key]) : []));
  return [schema, ...schemasIn([...named, ...SCHEMA_SLOTS.map((key) => schema[key])])];
}

export const describesObject = (schema: JsonObject): boolean => [schema.type].flat().includes('object');
