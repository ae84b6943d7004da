import { pino } from 'pino';
import { connect } from '#client';
import { createHost, type HostOptions } from '../../src/host.js';
import { type DatabaseKind, freshDatabase } from './databases.js';
import { reservePort } from './ports.js';

export interface TestHostOptions extends HostOptions {
  readonly database?: DatabaseKind;
  /** Another host's `storage`, for a restart or a second node. */
  readonly storage?: Record<string, string>;
  readonly port?: number;
}

/** A host in this process, on a free port. It sees none of the real environment. */
export async function startHost({ database, storage, port, env, ...options }: TestHostOptions = {}) {
  const stored = storage ?? (await freshDatabase(database));
  const logger = pino({ level: 'error' }, pino.destination(2));
  const host = await createHost({ token: 'test-token-0123456789', logger, ...options, env: { ...stored, ...env } });
  const connection = { url: await host.listen({ port: port ?? (await reservePort()) }), token: host.token };
  return { ...connection, connection, host, storage: stored, clients: connect(connection), close: host.close };
}

export type TestHost = Awaited<ReturnType<typeof startHost>>;
