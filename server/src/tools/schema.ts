import { Ajv, type Options, type ValidateFunction } from 'ajv';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { LRUCache } from 'lru-cache';
import { messageOf } from '../errors.js';
import { jsonDepth } from '../loop/json.js';

const MAX_DEPTH = 128;
const MAX_PROBLEM_CHARS = 1000;

/** Unknown keywords and formats are annotations, as they are to a model. */
const options: Options = { strict: false, validateFormats: false, logger: false, ownProperties: true };

/** Meta-schemas are slow to compile, so these two check every schema and compile none. */
const checkers = { draft7: new Ajv(options), current: new Ajv2020(options) };

const compiled = new LRUCache<string, ValidateFunction>({
  max: 4096,
  maxSize: 16 * 1024 * 1024,
  sizeCalculation: (_, schemaJson) => schemaJson.length,
  memoMethod: compile,
});

/** Says why text is not a usable JSON Schema, or nothing if it is. */
export function schemaProblem(schemaJson: string, mustDescribeObject: boolean): string | undefined {
  try {
    const { type = 'object' } = compiled.memo(schemaJson).schema as { type?: unknown };
    return mustDescribeObject && type !== 'object' ? 'its type must be "object"' : undefined;
  } catch (error) {
    return messageOf(error).slice(0, MAX_PROBLEM_CHARS);
  }
}

/** Says why `json` does not satisfy the schema, or nothing if it does. */
export function validate(schemaJson: string, json: string): string | undefined {
  if (jsonDepth(json) > MAX_DEPTH) return `it is nested more than ${MAX_DEPTH} deep`;
  try {
    const check = compiled.memo(schemaJson);
    if (check(JSON.parse(json))) return undefined;
    const problems = (check.errors ?? []).map(({ instancePath, message, params }) =>
      [instancePath || 'it', message, params.additionalProperty, params.allowedValues?.join(', ')]
        .filter(Boolean)
        .join(' '),
    );
    return problems.join('; ').slice(0, MAX_PROBLEM_CHARS);
  } catch (error) {
    return error instanceof SyntaxError ? 'it is not valid JSON' : `it could not be checked: ${messageOf(error)}`;
  }
}

function compile(schemaJson: string): ValidateFunction {
  const parsed: unknown = JSON.parse(schemaJson);
  if (typeof parsed !== 'object' || parsed === null || Array.isArray(parsed))
    throw new Error('it is not a JSON object');
  // Ajv's own `$async` would turn every check into a promise, which is always truthy.
  const { $schema, $async: _, ...schema } = parsed as Record<string, unknown>;
  const draft7 = /draft-0[467]/.test(String($schema));
  const checker = draft7 ? checkers.draft7 : checkers.current;
  if (!checker.validateSchema(schema)) throw new Error(checker.errorsText(checker.errors, { dataVar: 'schema' }));
  // An instance of its own, so that one caller's `$id` is never another's `$ref`.
  return new (draft7 ? Ajv : Ajv2020)({ ...options, meta: false, validateSchema: false }).compile(schema);
}
