// The ways in. A feature has a function for each kind that can reach it: `wire`, `client` or `cli`.
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { createConnectTransport, createGrpcTransport } from '@connectrpc/connect-node';
import { connect } from '../../dist/client-ts/src/node.js';
import { pathTo } from '../harness/processes.mjs';

export const CLI = pathTo('../dist/server/src/cli/main.js');

export function interfacesTo(server, folder) {
  const options = { baseUrl: server.url, acceptCompression: [] };
  const newFile = (extension) => join(folder, `${randomUUID()}.${extension}`);
  const wire = (transport) => ({ kind: 'wire', server, newFile, ...connect({ ...server, transport }) });

  async function cli(args, input = '') {
    const env = { FENCELINE_URL: server.url, FENCELINE_TOKEN: server.token, FENCELINE_HOME: folder };
    const running = promisify(execFile)(process.execPath, [CLI, ...args], { env, maxBuffer: 2 ** 30 });
    running.child.stdin.end(input);
    return (await running).stdout;
  }

  return {
    connect: wire(createConnectTransport({ ...options, httpVersion: '1.1' })),
    json: wire(createConnectTransport({ ...options, httpVersion: '1.1', useBinaryFormat: false })),
    grpc: wire(createGrpcTransport(options)),
    client: { kind: 'client', server, newFile },
    cli: { kind: 'cli', newFile, cli },
  };
}
