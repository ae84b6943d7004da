import type { z } from 'zod';
import { ConfigError } from '#client';
import { Refusal } from '../errors.js';

export type KeyPath = readonly PropertyKey[];

/** A setting that is wrong, and where it is. */
export class Mistake extends ConfigError {
  constructor(
    readonly path: KeyPath,
    problem: string,
    code = 'invalid_config',
  ) {
    super(code, path.length > 0 ? `${path.map(String).join('.')}: ${problem}` : problem);
  }
}

/** Blames `path` for what `work` refuses. */
export async function blaming<T>(path: KeyPath, work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof Mistake || !(error instanceof ConfigError || error instanceof Refusal)) throw error;
    throw new Mistake(path, error.message, error.code);
  }
}

export function checkShape<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value, {
    error: ({ input }) => (input === undefined ? 'It is required' : undefined),
  });
  if (result.success) return result.data;
  // A misspelt key also makes the right one seem missing.
  const { issues } = result.error;
  const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? (issues[0] as z.core.$ZodIssue);
  if (issue.code === 'unrecognized_keys') {
    const key = issue.keys[0] ?? '';
    const secret = /^(apiKey|token)$/.test(key) ? `. A secret is named by its variable, in ${key}Env` : '';
    throw new Mistake([...issue.path, key], `There is no such setting${secret}`);
  }
  throw new Mistake(issue.path, (issue.code === 'invalid_key' && issue.issues[0]?.message) || issue.message);
}
