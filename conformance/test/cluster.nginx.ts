import { expect, onTestFinished, test } from 'vitest';
import { AGENT, deploy, everything } from './support/deployment.js';
import { startNginx } from './support/nginx.js';
import { passes } from './support/run.js';

test('three nodes behind a round-robin nginx pass, with nothing skipped', async () => {
  const deployment = await deploy({ database: 'postgres', nodes: 3 });
  const nginx = await startNginx(deployment.nodes.map(({ port }) => port));
  onTestFinished(nginx.stop);
  const options = ['--strict', '--agent', AGENT, ...deployment.nodes.flatMap(({ url }) => ['--node', url])];
  await passes(
    ['server', nginx.http1, '--protocol', 'connect', '--protocol', 'grpc-web', ...options],
    everything(deployment),
  );
  await passes(['server', nginx.http2, '--protocol', 'grpc', ...options], everything(deployment));
  expect(nginx.nodesUsed()).toBe(3);
  expect(deployment.loggedErrors()).toEqual([]);
});
