import { readFile } from 'node:fs/promises';
import { connectionFileIn, homeOf } from '#client-internal';
import { newToken } from '../auth/secrets.js';
import { createHost } from '../host.js';
import type { Address } from '../net/listen.js';
import { readSavedToken, writeConnectionFile } from './connection-file.js';
import { UsageError } from './exit-codes.js';

export interface ServeOptions {
  readonly port: number;
  readonly host: string;
  readonly config?: string;
  readonly publicUrl?: string;
  readonly corsOrigin?: readonly string[];
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly leaseMs?: number;
}

export async function serve(options: ServeOptions): Promise<void> {
  const { port, host: address, config, publicUrl, corsOrigin: corsOrigins, leaseMs } = options;
  const tls = await readTls(options);
  const { env } = process;
  const home = homeOf(env);
  const generated = env.FENCELINE_TOKEN ? undefined : ((await readSavedToken(home)) ?? newToken());
  const host = await createHost({
    token: generated,
    config,
    publicUrl,
    corsOrigins,
    timing: leaseMs ? { leaseMs } : {},
  });
  for (const signal of ['SIGINT', 'SIGTERM']) {
    // `once`, so that a second signal ends the process at once.
    process.once(signal, () => void host.close().finally(() => process.exit(0)));
  }
  const url = await host.listen({ port, host: address, tls });
  // A token from the environment stays there, and its server may have no home to write to.
  if (generated) await writeConnectionFile(home, { url, token: generated });
  // The output of a server that others can reach goes to a log, where a code would let its readers in.
  const attended = process.stdout.isTTY || /^(127\.|::1$|localhost$)/.test(address);
  const link = attended ? await host.consoleLink(url).catch(() => undefined) : undefined;
  console.log(`Fenceline is listening on ${url}
  Database: ${env.FENCELINE_DATABASE_URL ? 'Postgres' : `embedded, in ${home}`}
  Token:    ${generated ? `in ${connectionFileIn(home)}` : 'FENCELINE_TOKEN'}
  Console:  ${link ?? `${url}/console/`}
  Try:      npx fenceline run "hi"`);
}

async function readTls({ tlsCert, tlsKey }: ServeOptions): Promise<Address['tls']> {
  if (tlsCert === undefined && tlsKey === undefined) return undefined;
  if (!tlsCert || !tlsKey) throw new UsageError('TLS needs both --tls-cert and --tls-key');
  return { cert: await readFile(tlsCert), key: await readFile(tlsKey) };
}
