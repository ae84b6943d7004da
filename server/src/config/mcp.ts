import { resolve } from 'node:path';
import type { Logger } from 'pino';
import { quote } from '../errors.js';
import type { Limits } from '../limits.js';
import { secretsIn } from '../redact.js';
import type { Timing } from '../timing.js';
import type { McpAddress } from '../tools/mcp/endpoint.js';
import { McpServer } from '../tools/mcp/server.js';
import { type KeyPath, Mistake } from './mistake.js';
import type { McpServerConfig } from './schema.js';
import { checkHeaderValue, readHeaders, readVariable } from './secrets.js';

export interface Surroundings {
  readonly env: NodeJS.ProcessEnv;
  /** What a relative `cwd` starts from. */
  readonly folder: string;
  readonly limits: Limits;
  readonly timing: Timing;
}

interface Access {
  readonly address: McpAddress;
  readonly secrets: readonly string[];
}

const keysOf = { command: ['args', 'cwd', 'env', 'passEnv'], url: ['tokenEnv', 'headers', 'headersEnv'] } as const;
/** Launchers such as npx and uvx work only with these. */
const ALWAYS_PASSED = ['PATH', 'HOME'];

export function buildMcpServer(name: string, config: McpServerConfig, world: Surroundings): McpServer {
  const path = ['mcpServers', name];
  const { command, url, prefix = `${name}__`, only, tools = {} } = config;
  if (!command === !url) throw new Mistake(path, 'Give either command or url');
  const other = command ? 'url' : 'command';
  const stray = keysOf[other].find((key) => config[key] !== undefined);
  if (stray) throw new Mistake([...path, stray], `It applies only with ${other}`);
  const { address, secrets } = command ? child(command, config, world, path) : remote(url ?? '', config, world, path);
  return new McpServer({
    ...{ name, address, secrets, prefix, only, overrides: tools },
    connectMs: world.timing.mcpConnectMs,
    maxMessageBytes: world.limits.requestBytes,
  });
}

function child(command: string, config: McpServerConfig, { env, folder }: Surroundings, path: KeyPath): Access {
  const { args = [], cwd = '.', passEnv = [] } = config;
  const basics = ALWAYS_PASSED.flatMap((name) => (env[name] ? [[name, env[name]]] : []));
  const passed = passEnv.map((name, i) => [name, readVariable(env, name, [...path, 'passEnv', i])] as const);
  return {
    address: {
      command,
      args,
      cwd: resolve(folder, cwd),
      env: { ...Object.fromEntries([...basics, ...passed]), ...config.env },
    },
    secrets: secretsIn(Object.fromEntries(passed)),
  };
}

function remote(url: string, config: McpServerConfig, { env }: Surroundings, path: KeyPath): Access {
  const headers = readHeaders(env, config, path);
  const secrets = Object.keys(config.headersEnv ?? {}).map((name) => headers[name.toLowerCase()] ?? '');
  if (!config.tokenEnv) return { address: { url, headers }, secrets };
  const at = [...path, 'tokenEnv'];
  const token = checkHeaderValue(readVariable(env, config.tokenEnv, at), at);
  return { address: { url, headers: { ...headers, authorization: `Bearer ${token}` } }, secrets: [...secrets, token] };
}

/** A server that is merely down is no mistake: it is tried again while the host runs. */
export async function startMcpServer(server: McpServer, logger: Logger): Promise<void> {
  const { name, address, only = [], overrides } = server.endpoint;
  const { toolNames, error } = await server.start(logger);
  const { syscall, code } = (error ?? {}) as NodeJS.ErrnoException;
  if ('command' in address && syscall?.startsWith('spawn')) {
    throw new Mistake(
      ['mcpServers', name, 'command'],
      `${quote(address.command)} cannot be run in ${address.cwd} (${code})`,
    );
  }
  const named: [string, KeyPath][] = [
    ...only.map((tool, i): [string, KeyPath] => [tool, ['only', i]]),
    ...Object.keys(overrides).map((tool): [string, KeyPath] => [tool, ['tools', tool]]),
  ];
  for (const [tool, keys] of named) {
    if (!toolNames || toolNames.includes(tool)) continue;
    throw new Mistake(['mcpServers', name, ...keys], `It has no tool ${quote(tool)}. It has: ${toolNames.join(', ')}`);
  }
}
