import { connectionFileIn, homeOf, readSavedToken, writeConnectionFile } from '../home.js';
import { createHost, newToken } from '../host.js';

export interface ServeOptions {
  readonly port: number;
  readonly host: string;
  readonly config?: string;
  readonly publicUrl?: string;
  readonly leaseMs?: number;
}

export async function serve({ port, host: address, config, publicUrl, leaseMs }: ServeOptions): Promise<void> {
  const { env } = process;
  const home = homeOf(env);
  const generated = env.FENCELINE_TOKEN ? undefined : ((await readSavedToken(home)) ?? newToken());
  const host = await createHost({ token: generated, config, publicUrl, timing: leaseMs ? { leaseMs } : {} });
  for (const signal of ['SIGINT', 'SIGTERM']) {
    // `once`, so that a second signal ends the process at once.
    process.once(signal, () => void host.close().finally(() => process.exit(0)));
  }
  const url = await host.listen({ port, host: address });
  // A token from the environment stays there, and its server may have no home to write to.
  if (generated) await writeConnectionFile(home, { url, token: generated });
  console.log(`Fenceline is listening on ${url}
  Database: ${env.FENCELINE_DATABASE_URL ? 'Postgres' : `embedded, in ${home}`}
  Token:    ${generated ? `in ${connectionFileIn(home)}` : 'FENCELINE_TOKEN'}
  Try:      npx fenceline run "hi"`);
}
