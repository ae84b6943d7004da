import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createClient } from '@connectrpc/connect';
import { onTestFinished } from 'vitest';
import { HostService, Scope } from '#proto';
import { freshDatabase, scratchFolder } from '../../../server/test/support/databases.js';
import { startServer } from '../../../server/test/support/process.js';
import { bearer, connect } from '../../src/wire/connection.js';

export const AGENT = 'echo';

/** Real `fenceline serve` processes on one database, with all that the optional cases need. */
export async function startDeployment({ database, nodes: count = 1 } = {}) {
  const config = join(scratchFolder(), 'fenceline.json');
  writeFileSync(config, JSON.stringify({ agents: { [AGENT]: { model: 'scripted' }, other: { model: 'scripted' } } }));
  const env = await freshDatabase(database);
  const nodes = await Promise.all(
    Array.from({ length: count }, () => startServer({ env, args: ['--config', config] })),
  );
  const [{ url, token }] = nodes;
  const connection = connect(new URL(url), 'connect');

  /** An admin's client for any service. */
  function client(service) {
    const { unary } = connection.transport;
    const authorised = (method, signal, timeoutMs, _header, input) =>
      unary(method, signal, timeoutMs, bearer(token), input);
    return createClient(service, { unary: authorised });
  }

  const mint = async (tenant) =>
    (await client(HostService).createToken({ token: { name: 'test', scope: Scope.RUN, tenant } })).secret;

  return {
    url,
    token,
    nodes,
    client,
    ordinaryToken: await mint(),
    secondToken: await mint('second'),
    /** Lines that a node logged at pino's level `error` or above. */
    loggedErrors: () => nodes.flatMap((node) => node.output().match(/^\{"level":[56]0.*/gm) ?? []),
    async stop() {
      connection.close();
      await Promise.all(nodes.map((node) => node.stop()));
    },
  };
}

/** A deployment for the length of one test. */
export async function deploy(options) {
  const deployment = await startDeployment(options);
  onTestFinished(deployment.stop);
  return deployment;
}

/** The environment that gives the runner both tokens. */
export const everything = ({ token, secondToken }) => ({ FENCELINE_TOKEN: token, FENCELINE_SECOND_TOKEN: secondToken });
