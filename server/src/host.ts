import type { Transport } from '@connectrpc/connect';
import type { Logger } from 'pino';
import { ConfigError } from '#client';
import { homeOf } from '#client-internal';
import { Keyring } from './auth/keyring.js';
import { checkFirstToken, newToken } from './auth/secrets.js';
import { loadConfig } from './config/config.js';
import type { Settings } from './config/settings.js';
import { signInLink } from './console/sign-in.js';
import { messageOf } from './errors.js';
import { allowOrigins, checkOrigin } from './net/cors.js';
import { type Address, type Listener, listen } from './net/listen.js';
import { httpHandler } from './rpc/http.js';
import { inProcessTransport } from './rpc/in-process.js';
import { metricsPage } from './rpc/metrics-page.js';
import { routes } from './rpc/routes.js';
import { AdapterRegistry } from './runtime/catalog/adapter-registry.js';
import { Catalog } from './runtime/catalog/catalog.js';
import { Runtime } from './runtime/runtime.js';
import { Scheduler } from './schedules/scheduler.js';
import { Schedules } from './schedules/schedules.js';
import { type Database, isUnavailable } from './store/database.js';
import { migrate } from './store/migrate.js';
import { openTelemetry } from './telemetry/telemetry.js';

export interface HostOptions extends Settings {
  /** Defaults to `FENCELINE_DATABASE_URL`. Without one, the database is embedded in `home`. */
  readonly databaseUrl?: string;
  /** Defaults to `FENCELINE_HOME`, then to the user's data folder. */
  readonly home?: string;
  /** The first admin token. Defaults to `FENCELINE_TOKEN`, then to a random one. */
  readonly token?: string;
  /** Where remote adapters reach this node or any other. Defaults to the address that it listens on. */
  readonly publicUrl?: string;
  /** The origins, such as `https://app.example`, whose pages may call. By default none may. */
  readonly corsOrigins?: readonly string[];
  readonly logger?: Logger;
  /** Where the variables above and the providers' keys are read. Defaults to `process.env`. */
  readonly env?: NodeJS.ProcessEnv;
}

export interface Host {
  readonly token: string;
  /** Reaches this host with no port, as `token` unless a call brings its own. The first call starts the host. */
  readonly transport: Transport;
  /** Resumes runs and fires schedules, with no port. `listen` does this too. */
  start(): Promise<void>;
  /** Serves on `127.0.0.1:7411` unless told otherwise, resumes runs, and resolves to the URL. */
  listen(address?: Partial<Address>): Promise<string>;
  /** A link to the console at `url`, which signs one browser in, within ten minutes. */
  consoleLink(url: string): Promise<string>;
  /** Lets model calls and host tools finish, hands runs to the other nodes, and releases everything. */
  close(): Promise<void>;
}

export const DEFAULT_ADDRESS: Address = { port: 7411, host: '127.0.0.1' };

/** Opens and migrates the database, and builds one node on it. */
export async function createHost(options: HostOptions = {}): Promise<Host> {
  const { env = process.env, publicUrl = '' } = options;
  const config = await loadConfig(options, env);
  const { models, agents, limits, timing, retentionDays } = config;
  const token = checkFirstToken(options.token || env.FENCELINE_TOKEN || newToken());
  const origins = options.corsOrigins?.map(checkOrigin) ?? [];
  const { logger, observer, metrics } = await openTelemetry(env, token, options.logger);
  const database = await config
    .connect(logger)
    .then(() => openDatabase(options, env))
    .catch(async (error) => {
      await config.disconnect();
      throw error;
    });
  const registry = new AdapterRegistry(database, env.FENCELINE_SECRET || token);
  const runtime = new Runtime({
    catalog: new Catalog({ models, agents, registry, env }),
    limits,
    timing,
    logger,
    observer,
    retentionDays,
    publicUrl,
    database,
  });
  const keyring = new Keyring(database, token);
  for (const chore of keyring.chores) runtime.schedule(chore);
  const schedules = new Schedules(runtime.drivers, config.schedules);
  const services = routes(runtime, keyring, schedules);
  let listener: Listener | undefined;
  let starting: Promise<void> | undefined;
  let closing: Promise<void> | undefined;

  async function close(): Promise<void> {
    await runtime.drain();
    await listener?.close();
    await Promise.all([config.disconnect(), database.close(), observer.close()]);
  }

  async function join(): Promise<void> {
    await schedules.applyConfig();
    await runtime.start();
    runtime.schedule(new Scheduler(runtime.drivers));
  }

  function start(): Promise<void> {
    starting ??= join();
    return starting;
  }

  return {
    token,
    transport: inProcessTransport(services, { token, readMaxBytes: limits.requestBytes, start }),
    start,
    async listen({ port = DEFAULT_ADDRESS.port, host = DEFAULT_ADDRESS.host, tls } = {}) {
      const handler = httpHandler(
        runtime,
        keyring,
        services,
        metricsPage(runtime, keyring, metrics, env.FENCELINE_METRICS_TOKEN),
      );
      listener = await listen(allowOrigins(origins, handler), { port, host, tls }, timing);
      runtime.node.publicUrl ||= reachable(listener.url);
      await start();
      return reachable(listener.url);
    },
    consoleLink: (url) => signInLink(runtime.node, url),
    close() {
      closing ??= close();
      return closing;
    },
  };
}

/** A wildcard is an address to listen on, not one to call. */
const reachable = (url: string): string => url.replace('//0.0.0.0:', '//127.0.0.1:').replace('//[::]:', '//[::1]:');

async function openDatabase(options: HostOptions, env: NodeJS.ProcessEnv): Promise<Database> {
  const url = options.databaseUrl ?? env.FENCELINE_DATABASE_URL;
  // Each is loaded only if used: PGlite alone would double an idle server's memory.
  const database = url
    ? (await import('./store/postgres.js')).openPostgres({ url, listenUrl: env.FENCELINE_DATABASE_LISTEN_URL || url })
    : await (await import('./store/embedded.js')).openEmbedded(options.home ?? homeOf(env));
  try {
    await migrate(database);
    return database;
  } catch (error) {
    await database.close();
    if (error instanceof ConfigError) throw error;
    const cause = isUnavailable(error) ? (error as Error).cause : error;
    const detail = messageOf(cause) || (cause as NodeJS.ErrnoException).code;
    throw new ConfigError('database_unavailable', `The database cannot be opened: ${detail}`);
  }
}
