// Needs openssl.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect as connectTcp } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { createServer } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { Agent, connect } from '#client';
import { remote } from '../../src/models/remote/index.js';
import { serveModel } from '../../src/models/remote/serve-model.js';
import { scripted } from '../../src/models/scripted.js';
import { freshDatabase, scratchFolder } from '../support/databases.js';
import { startServer } from '../support/process.js';

test('an https adapter is used by a server that trusts its certificate, and by no other', async () => {
  const folder = scratchFolder();
  const [key, cert] = [join(folder, 'key.pem'), join(folder, 'cert.pem')];
  const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost';
  execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });

  const token = 'adapter-token';
  const adapter = await serveModel(scripted(), { port: 0, token });
  onTestFinished(adapter.close);
  const proxy = createServer({ key: readFileSync(key), cert: readFileSync(cert), ALPNProtocols: ['h2'] }, (socket) =>
    pipeline(socket, connectTcp(Number(new URL(adapter.url).port), '127.0.0.1'), socket, () => {}),
  );
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  const url = `https://localhost:${proxy.address().port}`;

  await expect(remote({ url, token })).rejects.toMatchObject({ code: 'adapter_unavailable' });
  const server = await startServer({ env: { ...(await freshDatabase()), NODE_EXTRA_CA_CERTS: cert } });
  onTestFinished(() => server.stop());
  await connect(server.connection).host.registerAdapter({ name: 'secure', url, token });
  expect((await new Agent({ ...server.connection, model: 'secure' }).run('Hello')).text).toBe('Hello');
});
