import { z } from 'zod';
import type { Schema, Tool } from '#client';
import { defaultLimits, type Limits } from '../limits.js';
import type { ModelSource } from '../runtime/catalog.js';
import { defaultTiming, type Timing } from '../timing.js';
import type { HostAgent } from '../tools/host-agent.js';
import { type AgentConfig, buildAgent } from './agents.js';
import { blaming, checkShape, Mistake } from './mistake.js';
import { buildModel, checkModelName } from './models.js';
import { agentSchema, configSchema, type ModelConfig, nameSchema } from './schema.js';

/** The config file's sections, with room for code. */
export interface Settings {
  /** The path of a config file. The options here replace its entries, name by name. */
  readonly config?: string;
  readonly models?: Readonly<Record<string, ModelConfig | ModelSource>>;
  readonly agents?: Readonly<Record<string, AgentConfig>>;
  readonly limits?: Partial<Limits>;
  readonly timing?: Partial<Timing>;
  /** Deletes a session once it has been idle for this many days. By default sessions are kept. */
  readonly retentionDays?: number;
}

/** Checked and built, though nothing is connected yet. */
export interface Config {
  readonly models: Readonly<Record<string, ModelSource>>;
  readonly agents: ReadonlyMap<string, HostAgent>;
  readonly limits: Limits;
  readonly timing: Timing;
  readonly retentionDays?: number;
}

const isObject = (value: unknown): value is object => typeof value === 'object' && value !== null;

const optionsSchema = configSchema.extend({
  agents: z
    .record(
      nameSchema,
      agentSchema.extend({
        tools: z.array(z.custom<Tool>(isObject, 'It must be made with tool()')).optional(),
        output: z.custom<Schema>((value) => isObject(value) || typeof value === 'function').optional(),
      }),
    )
    .optional(),
});

type Sections = z.output<typeof optionsSchema>;

/** Throws a `ConfigError` that names the first mistake's key, and its file and line. */
export async function loadConfig(settings: Settings, env: NodeJS.ProcessEnv): Promise<Config> {
  const { agents, limits, timing, retentionDays } = settings;
  const models = Object.entries(settings.models ?? {});
  const inCode = Object.fromEntries(models.flatMap(([name, model]) => (isCode(model) ? [[name, model]] : [])));
  const described = Object.fromEntries(models.filter(([, model]) => !isCode(model)));
  const given = checkShape(optionsSchema, { models: described, agents, limits, timing, retentionDays });
  if (settings.config === undefined) return build(given, inCode, env);

  const file = await (await import('./file.js')).readConfigFile(settings.config);
  try {
    return await build(merge(checkShape(configSchema, file.content), given), inCode, env);
  } catch (error) {
    if (!(error instanceof Mistake)) throw error;
    const [section = '', name = ''] = error.path;
    throw Object.hasOwn(Object(given[section as keyof Sections]), name) ? error : file.locate(error);
  }
}

const isCode = (model: ModelConfig | ModelSource): model is ModelSource =>
  typeof model === 'function' || (isObject(model) && 'send' in model);

const defined = <T extends object>(entries: T | undefined): Partial<T> =>
  Object.fromEntries(Object.entries(entries ?? {}).filter(([, value]) => value !== undefined)) as Partial<T>;

const merge = (file: Sections, given: Sections): Sections => ({
  models: { ...file.models, ...given.models },
  agents: { ...file.agents, ...given.agents },
  limits: { ...file.limits, ...defined(given.limits) },
  timing: { ...file.timing, ...defined(given.timing) },
  retentionDays: given.retentionDays ?? file.retentionDays,
});

async function build(sections: Sections, inCode: Config['models'], env: NodeJS.ProcessEnv): Promise<Config> {
  const limits = { ...defaultLimits, ...defined(sections.limits) };
  const timing = { ...defaultTiming, ...defined(sections.timing) };
  const models = { ...inCode };
  for (const [name, model] of Object.entries(sections.models ?? {})) {
    if (!Object.hasOwn(inCode, name)) models[name] = await buildModel(model, env, ['models', name]);
  }

  const agents = new Map<string, HostAgent>();
  for (const [name, agent] of Object.entries(sections.agents ?? {})) {
    if (agent.model) checkModelName(agent.model, Object.keys(models), env, ['agents', name, 'model']);
    agents.set(name, await blaming(['agents', name], () => buildAgent(agent, limits)));
  }
  return { models, agents, limits, timing, retentionDays: sections.retentionDays };
}
