// An invocation for each run and a ctx.run for each call, journalled in Restate's own log with
// fsync on. The handler and its tool run in the caller's process, and no deltas are delivered.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http2';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createEndpointHandler, service } from '@restatedev/restate-sdk';
import { connect } from '@restatedev/restate-sdk-clients';
import { pathTo, startChild } from '../harness/processes.mjs';
import { plainLoop } from './plain-loop.mjs';

// Its default ports are free, since the network namespace is the benchmark's own.
const [ADMIN, INGRESS] = ['http://127.0.0.1:9070', 'http://127.0.0.1:8080'];

async function admin(path, request) {
  const headers = { accept: 'application/json', 'content-type': 'application/json' };
  const response = await fetch(ADMIN + path, { method: 'POST', headers, body: JSON.stringify(request) });
  return response.ok ? response.json() : Promise.reject(new Error(await response.text()));
}

export async function start(setting) {
  if (Object.keys(networkInterfaces()).some((name) => name !== 'lo')) {
    throw new Error("Restate's server calls out as it starts. Run the benchmark under bench/offline.sh.");
  }
  const loop = plainLoop(setting);
  const agent = service({
    name: 'agent',
    handlers: { run: (ctx, prompt) => loop(prompt, (name, work) => ctx.run(name, work)) },
  });
  const endpoint = createServer(createEndpointHandler({ services: [agent], logger() {} })).listen(0, '127.0.0.1');
  await once(endpoint, 'listening');

  const config = join(setting.folder, 'restate.toml');
  const settings = {
    'base-dir': setting.folder,
    // The default of 24 is slower on a small machine.
    'default-num-partitions': 1,
    'listen-mode': 'tcp',
    'bind-ip': '127.0.0.1',
    'advertised-host': '127.0.0.1',
    'disable-telemetry': true,
    'disable-prometheus': true,
    'log-filter': 'off',
    'log-server.rocksdb-disable-wal-fsync': false,
  };
  writeFileSync(
    config,
    Object.entries(settings)
      .map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`)
      .join(''),
  );
  const binary = pathTo(`node_modules/@restatedev/restate-server-linux-${process.arch}/bin/restate-server`);
  const server = startChild(binary, ['--no-logo', '--config-file', config], { stdio: 'ignore' });
  const register = () => admin('/deployments', { uri: `http://127.0.0.1:${endpoint.address().port}` });
  for (let tries = 0; !(await register().catch((error) => (tries++ < 150 ? false : Promise.reject(error)))); )
    await sleep(200);
  // The ingress learns of a deployment a moment after the admin API.
  await sleep(2000);
  const client = connect({ url: INGRESS }).serviceClient(agent);

  return {
    streams: false,
    run: (prompt) => client.run(prompt),
    async lastRunBytes() {
      const ask = async (query) => (await admin('/query', { query })).rows[0];
      const { id } = await ask('select id from sys_invocation order by created_at desc limit 1');
      return Number((await ask(`select sum(raw_length) as n from sys_journal where id = '${id}'`)).n);
    },
    stop: server.stop,
  };
}
