import { dirname } from 'node:path';
import type { Logger } from 'pino';
import { quote } from '../errors.js';
import { defaultLimits, type Limits } from '../limits.js';
import { secretsIn } from '../redact.js';
import type { ModelSource } from '../runtime/catalog/catalog.js';
import type { PlannedSchedule } from '../store/schedules.js';
import { defaultTiming, type Timing } from '../timing.js';
import type { HostAgent } from '../tools/host-agent.js';
import type { McpServer } from '../tools/mcp/server.js';
import { buildAgent, checkTools } from './agents.js';
import { buildMcpServer, startMcpServer } from './mcp.js';
import { blaming, Mistake } from './mistake.js';
import { buildModel, checkModelName } from './models.js';
import { buildSchedule } from './schedules.js';
import { defined, readSettings, type Sections, type Settings } from './settings.js';

/** Checked and built, though nothing is connected yet. */
export interface Config {
  readonly models: Readonly<Record<string, ModelSource>>;
  readonly agents: ReadonlyMap<string, HostAgent>;
  /** Unset if there is neither a file nor a `schedules` option. */
  readonly schedules?: readonly PlannedSchedule[];
  readonly limits: Limits;
  readonly timing: Timing;
  readonly retentionDays?: number;
  /** Starts the MCP servers that agents use, and checks what only they can tell. */
  connect(logger: Logger): Promise<void>;
  disconnect(): Promise<void>;
}

/** Throws a `ConfigError` that names the first mistake's key, and its file and line. */
export async function loadConfig(settings: Settings, env: NodeJS.ProcessEnv): Promise<Config> {
  const { sections, modelsInCode, locate } = await readSettings(settings);
  const config = await build(sections, modelsInCode, env, dirname(settings.config ?? '.')).catch(locate);
  return { ...config, connect: (logger) => config.connect(logger).catch(locate) };
}

async function build(
  sections: Sections,
  modelsInCode: Config['models'],
  env: NodeJS.ProcessEnv,
  folder: string,
): Promise<Config> {
  const limits = { ...defaultLimits, ...defined(sections.limits) };
  const timing = { ...defaultTiming, ...defined(sections.timing) };
  const models = { ...modelsInCode };
  for (const [name, model] of Object.entries(sections.models ?? {})) {
    if (!Object.hasOwn(models, name)) models[name] = await buildModel(model, env, ['models', name]);
  }
  const servers = Object.entries(sections.mcpServers ?? {}).map(([name, server]) =>
    buildMcpServer(name, server, { env, folder, limits, timing }),
  );

  const secrets = secretsIn(env);
  const used = new Set<McpServer>();
  const agents = new Map<string, HostAgent>();
  for (const [name, agent] of Object.entries(sections.agents ?? {})) {
    if (agent.model) checkModelName(agent.model, Object.keys(models), env, ['agents', name, 'model']);
    const own = (agent.mcpServers ?? []).map((wanted, i) => {
      const server = servers.find(({ endpoint }) => endpoint.name === wanted);
      if (!server) throw new Mistake(['agents', name, 'mcpServers', i], `There is no MCP server ${quote(wanted)}`);
      used.add(server);
      return server;
    });
    agents.set(name, await blaming(['agents', name], () => buildAgent(agent, own, limits, secrets)));
  }

  const schedules = sections.schedules && Object.entries(sections.schedules);
  return {
    ...{ models, agents, limits, timing, retentionDays: sections.retentionDays },
    schedules: schedules?.map(([name, schedule]) => buildSchedule(name, schedule, agents, limits)),
    async connect(logger) {
      await Promise.all([...used].map((server) => startMcpServer(server, logger)));
      for (const [name, agent] of agents)
        await blaming(['agents', name, 'mcpServers'], () => checkTools(agent, limits));
    },
    disconnect: async () => void (await Promise.all([...used].map((server) => server.close()))),
  };
}
