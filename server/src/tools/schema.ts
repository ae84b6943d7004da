/** Callers' JSON Schemas. None is fetched, and none can hold the event loop for long. */
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Ajv, type Options, type ValidateFunction } from 'ajv';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { LRUCache } from 'lru-cache';
import { messageOf } from '../errors.js';
import { isObject } from '../json.js';
import { jsonDepth } from '../loop/json.js';
import { cpuMs, OutOfTime, timeBox } from './time-box.js';

const MAX_DEPTH = 128;
const MAX_PROBLEM_CHARS = 1000;
const COMPILE_MS = 1000;
const CHECK_MS = 100;

/** Without these keywords, a check costs at most the schema's size times the input's. */
const UNBOUNDED = /"(pattern|patternProperties|uniqueItems|\$ref|\$dynamicRef|\$recursiveRef)":/;
const CHEAP_PRODUCT = 4_000_000;

/** A tenant's slow checks get this share of the node's time, after a burst. */
const SLOW = { overMs: 1, share: 0.2, burstMs: 500 };

/** Other languages allow escapes, such as `\_`, that JavaScript's Unicode mode refuses. */
function regExp(pattern: string, flags: string): RegExp {
  try {
    return new RegExp(pattern, flags);
  } catch {
    return new RegExp(pattern);
  }
}

/** Unknown keywords and formats are annotations, as they are to a model. */
const options: Options = {
  strict: false,
  validateFormats: false,
  logger: false,
  ownProperties: true,
  inlineRefs: false,
  code: { optimize: false, regExp: Object.assign(regExp, { code: 'regExp' }) },
};

/** Meta-schemas are slow to compile, so these two check every schema and compile none. */
const checkers = { draft7: new Ajv(options), current: new Ajv2020(options) };

type Compiled = { readonly check: ValidateFunction; readonly unbounded: boolean } | { readonly problem: string };

const compiled = new LRUCache<string, Compiled>({
  max: 4096,
  maxSize: 16 * 1024 * 1024,
  sizeCalculation: (_, schemaJson) => schemaJson.length + 1,
  memoMethod(schemaJson, _, memo) {
    try {
      return compile(schemaJson);
    } catch (error) {
      // The machine may only have been busy.
      if (error instanceof OutOfTime) memo.options.ttl = 10_000;
      return { problem: messageOf(error).slice(0, MAX_PROBLEM_CHARS) };
    }
  },
});

/** When each tenant's slow checks will have been paid for. */
const paidAtMs = new LRUCache<string, number>({ max: 10_000 });

let compiling: Promise<unknown> = Promise.resolve();

/** Compiles new schemas ahead of `schemaProblem`, one in each turn of the event loop, up to the first bad one. */
export async function precompile(schemas: readonly string[]): Promise<void> {
  for (const schemaJson of schemas) {
    if (!compiled.has(schemaJson)) {
      compiling = compiling.then(() => nextTurn()).then(() => compiled.memo(schemaJson));
      await compiling;
    }
    if ('problem' in compiled.memo(schemaJson)) return;
  }
}

/** Says why text is not a usable JSON Schema, or nothing if it is. */
export function schemaProblem(schemaJson: string, mustDescribeObject: boolean): string | undefined {
  const schema = compiled.memo(schemaJson);
  if ('problem' in schema) return schema.problem;
  const { type = 'object' } = schema.check.schema as { type?: unknown };
  return mustDescribeObject && type !== 'object' ? 'its type must be "object"' : undefined;
}

/** Says why `json` does not satisfy the schema, or nothing if it does. */
export function validate(schemaJson: string, json: string, tenant = ''): string | undefined {
  if (jsonDepth(json) > MAX_DEPTH) return `it is nested more than ${MAX_DEPTH} deep`;
  const schema = compiled.memo(schemaJson);
  if ('problem' in schema) return `it could not be checked: ${schema.problem}`;
  const { check, unbounded } = schema;
  try {
    const value: unknown = JSON.parse(json);
    const cheap = !unbounded && schemaJson.length * json.length < CHEAP_PRODUCT;
    if (cheap ? check(value) : rationed(tenant, () => check(value))) return undefined;
    const problems = (check.errors ?? [])
      .slice(0, 50)
      .map(({ instancePath, message, params }) =>
        [instancePath || 'it', message, params.additionalProperty, params.allowedValues?.join(', ')]
          .filter(Boolean)
          .join(' '),
      );
    return problems.join('; ').slice(0, MAX_PROBLEM_CHARS);
  } catch (error) {
    return error instanceof SyntaxError ? 'it is not valid JSON' : `it could not be checked: ${messageOf(error)}`;
  }
}

/** A time box alone would let a thousand slow checks in a row stall the node. */
function rationed(tenant: string, check: () => boolean): boolean {
  const startMs = performance.now();
  const owedUntilMs = Math.max(paidAtMs.get(tenant) ?? 0, startMs);
  if ((owedUntilMs - startMs) * SLOW.share > SLOW.burstMs) throw new Error('too many slow checks came before it');
  const startCpuMs = cpuMs();
  let finished = false;
  try {
    const valid = timeBox(CHECK_MS, check);
    finished = true;
    return valid;
  } finally {
    // A check that finished does not pay for time that other processes took.
    const tookMs = Math.min(performance.now() - startMs, finished ? cpuMs() - startCpuMs : Infinity);
    if (tookMs > SLOW.overMs) paidAtMs.set(tenant, owedUntilMs + tookMs / SLOW.share);
  }
}

function compile(schemaJson: string): Compiled {
  if (jsonDepth(schemaJson) > 8 * MAX_DEPTH) throw new Error('it is nested too deep');
  const parsed: unknown = JSON.parse(schemaJson);
  if (!isObject(parsed)) throw new Error('it is not a JSON object');
  // Ajv's own `$async` would turn every check into a promise, which is always truthy.
  const { $schema, $async: _, ...schema } = parsed;
  const draft7 = typeof $schema === 'string' && /draft-0[467]/.test($schema);
  const checker = draft7 ? checkers.draft7 : checkers.current;
  // Its first use compiles the meta-schema, which the time box must not cut short.
  checker.validateSchema({});
  const check = timeBox(COMPILE_MS, () => {
    if (!checker.validateSchema(schema)) throw new Error(checker.errorsText(checker.errors, { dataVar: 'schema' }));
    // An instance of its own, so that one caller's `$id` is never another's `$ref`.
    return new (draft7 ? Ajv : Ajv2020)({ ...options, meta: false, validateSchema: false }).compile(schema);
  });
  return { check, unbounded: UNBOUNDED.test(JSON.stringify(schema)) };
}
