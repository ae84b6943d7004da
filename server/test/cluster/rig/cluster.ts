import { expect, onTestFinished } from 'vitest';
import { connect, createSession } from '#client';
import { eventually } from '../../support/async.js';
import { freshDatabase, hasPostgres, scratchFolder } from '../../support/databases.js';
import { sql } from '../../support/postgres.js';
import { startServer, type TestServer } from '../../support/process.js';
import { type Script, startProvider } from '../../support/provider.js';
import { startBalancer } from './balancer.js';
import { DatabaseLink } from './database-link.js';
import { lacksPgBouncer, startPgBouncer } from './pgbouncer.js';

export const MODEL = 'claude-sonnet-4-6';
export const TOKEN = 'cluster-token-0123456789';
/** For tests in which nothing may be taken over, however starved the machine is. */
export const LONG_LEASE_MS = 60_000;

/** For `describe.for(routes)`. */
export const routes = [
  { route: 'direct', missing: !hasPostgres },
  { route: 'pgbouncer', missing: lacksPgBouncer },
] as const;

export interface ClusterOptions {
  readonly size?: number;
  /** Unset for the product's default. */
  readonly leaseMs?: number;
  readonly route?: 'direct' | 'pgbouncer';
  /** Defaults to a new database on the shared Postgres. */
  readonly databaseUrl?: string;
  readonly script?: Script;
  /** Another build of the CLI. */
  readonly main?: string;
  readonly env?: Record<string, string>;
  /** The path of a config file. */
  readonly config?: string;
}

/** `fenceline serve` processes on one database and one provider, started together, until the test ends. */
export async function startCluster({ size = 2, leaseMs, route, config, ...options }: ClusterOptions) {
  const databaseUrl = options.databaseUrl ?? (await freshDatabase('postgres')).FENCELINE_DATABASE_URL;
  const pooler = route === 'pgbouncer' ? await startPgBouncer(databaseUrl) : undefined;
  onTestFinished(() => pooler?.stop());
  const provider = await startProvider(options.script);
  onTestFinished(provider.close);
  const args = [...(leaseMs ? ['--lease-ms', `${leaseMs}`] : []), ...(config ? ['--config', config] : [])];
  const running = new Set<string>();
  const frozen = new Set<string>();

  async function addNode() {
    const link = new DatabaseLink();
    const env = {
      ...provider.env,
      ...options.env,
      FENCELINE_HOME: scratchFolder(),
      FENCELINE_TOKEN: TOKEN,
      FENCELINE_DATABASE_URL: await link.to(pooler?.url ?? databaseUrl),
      ...(pooler && { FENCELINE_DATABASE_LISTEN_URL: await link.to(databaseUrl) }),
    };
    const boots: TestServer[] = [];
    const server = () => boots[boots.length - 1];
    const balancer = await startBalancer(() =>
      [...new Set([server().url, ...running])].filter((url) => !frozen.has(url)),
    );
    const node = {
      link,
      balancer,
      server,
      /** Reaches this node while it is ready, and otherwise another. */
      connection: { url: balancer.url, token: TOKEN },
      /** The generated clients, for this very process. */
      clients: () => connect(server().connection),
      /** Everything that its processes have logged. */
      output: () => boots.map((boot) => boot.output()).join(''),
      signal(signal: NodeJS.Signals) {
        frozen[signal === 'SIGSTOP' ? 'add' : 'delete'](server().url);
        server().child.kill(signal);
      },
      async start() {
        boots.push(await startServer({ env, main: options.main, args }));
        running.add(server().url);
      },
      async stop(signal: NodeJS.Signals = 'SIGKILL') {
        running.delete(server().url);
        await server().stop(signal);
      },
    };
    onTestFinished(() => server()?.stop());
    await node.start();
    return node;
  }

  const nodes = await Promise.all(Array.from({ length: size }, addNode));
  return { nodes, addNode, provider, databaseUrl };
}

/** On a starved machine, loading the provider's adapter can outlast a short lease, so a test gets that over first. */
export async function warmUp({ nodes, databaseUrl }: Cluster) {
  await Promise.all(nodes.map(({ connection }) => createSession({ ...connection, model: MODEL })));
  const expired = 'select from fenceline.nodes where expires_at < now()';
  await eventually(async () => expect(await sql(databaseUrl, expired)).toEqual([]));
}

export type Cluster = Awaited<ReturnType<typeof startCluster>>;
export type ClusterNode = Cluster['nodes'][number];
