import { z } from 'zod';
import type { Schema, Tool } from '#client';
import { isObject } from '../json.js';
import type { Limits } from '../limits.js';
import type { ModelSource } from '../runtime/catalog/catalog.js';
import type { Timing } from '../timing.js';
import type { AgentConfig } from './agents.js';
import { checkShape, Mistake } from './mistake.js';
import {
  agentSchema,
  configSchema,
  type McpServerConfig,
  type ModelConfig,
  nameSchema,
  type ScheduleConfig,
} from './schema.js';

/** The config file's sections, with room for code. */
export interface Settings {
  /** The path of a config file. The options here replace its entries, name by name. */
  readonly config?: string;
  readonly models?: Readonly<Record<string, ModelConfig | ModelSource>>;
  readonly agents?: Readonly<Record<string, AgentConfig>>;
  readonly mcpServers?: Readonly<Record<string, McpServerConfig>>;
  readonly schedules?: Readonly<Record<string, ScheduleConfig>>;
  readonly limits?: Partial<Limits>;
  readonly timing?: Partial<Timing>;
  /** Deletes a session once it has been idle for this many days. By default sessions are kept. */
  readonly retentionDays?: number;
}

const agentInCode = agentSchema.extend({
  tools: z.array(z.custom<Tool>(isObject, 'It must be made with tool()')).optional(),
  output: z.custom<Schema>((value) => isObject(value) || typeof value === 'function').optional(),
});
const optionsSchema = configSchema.extend({ agents: z.record(nameSchema, agentInCode).optional() });

export type Sections = z.output<typeof optionsSchema>;

interface ReadSettings {
  readonly sections: Sections;
  readonly modelsInCode: Readonly<Record<string, ModelSource>>;
  /** Throws the error, with its file and line if it is a mistake in the file. */
  locate(error: unknown): never;
}

/** Checks the shape of the options and of their file, and lays the first over the second. */
export async function readSettings(settings: Settings): Promise<ReadSettings> {
  const { config, agents, mcpServers, schedules, limits, timing, retentionDays } = settings;
  const allModels = Object.entries(settings.models ?? {});
  const modelsInCode = Object.fromEntries(allModels.flatMap(([name, model]) => (isCode(model) ? [[name, model]] : [])));
  const models = Object.fromEntries(allModels.filter(([, model]) => !isCode(model)));
  const given = checkShape(optionsSchema, { models, agents, mcpServers, schedules, limits, timing, retentionDays });
  const file = config === undefined ? undefined : await (await import('./file.js')).readConfigFile(config);

  function locate(error: unknown): never {
    if (!file || !(error instanceof Mistake)) throw error;
    const [section = '', name = ''] = error.path;
    throw Object.hasOwn(Object(given[section as keyof Sections]), name) ? error : file.locate(error);
  }

  try {
    return { sections: file ? merge(checkShape(configSchema, file.content), given) : given, modelsInCode, locate };
  } catch (error) {
    throw file && error instanceof Mistake ? file.locate(error) : error;
  }
}

const isCode = (model: ModelConfig | ModelSource): model is ModelSource =>
  typeof model === 'function' || (isObject(model) && 'send' in model);

/** So that a key set to `undefined` does not hide a default. */
export const defined = <T extends object>(entries: T | undefined): Partial<T> =>
  Object.fromEntries(Object.entries(entries ?? {}).filter(([, value]) => value !== undefined)) as Partial<T>;

const merge = (file: Sections, given: Sections): Sections => ({
  models: { ...file.models, ...given.models },
  agents: { ...file.agents, ...given.agents },
  mcpServers: { ...file.mcpServers, ...given.mcpServers },
  schedules: { ...file.schedules, ...given.schedules },
  limits: { ...file.limits, ...defined(given.limits) },
  timing: { ...file.timing, ...defined(given.timing) },
  retentionDays: given.retentionDays ?? file.retentionDays,
});
