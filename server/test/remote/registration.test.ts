import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Agent } from '#client';
import { ErrorDetailSchema } from '#proto';
import { serveModel } from '../../src/models/remote/serve-model.js';
import { AdapterRegistry } from '../../src/runtime/catalog/adapter-registry.js';
import { openPostgres } from '../../src/store/postgres.js';
import { eventually } from '../support/async.js';
import { hasPostgres } from '../support/databases.js';
import { startHost } from '../support/host.js';
import { sql } from '../support/postgres.js';
import { done, handModel, textPart } from './hand-model.js';

const token = 'the-adapters-own-token';
const env = { FENCELINE_SECRET: 'shared by the nodes' };
const codeOf = (call) =>
  call.then(
    () => 'ok',
    (error) => error.findDetails?.(ErrorDetailSchema)[0].code ?? error.code,
  );
const ask = async (node, model) => (await new Agent({ ...node.connection, model }).run('Hello')).text;

let node: Awaited<ReturnType<typeof startHost>>;
beforeAll(async () => {
  node = await startHost({ env });
});
afterAll(() => node.close());

async function register(name, text) {
  const { url, close } = await serveModel(
    handModel(() => [textPart(text), done]),
    { port: 0, token },
  );
  onTestFinished(close);
  const { info } = await node.clients.host.registerAdapter({ name, url, token });
  onTestFinished(() => node.clients.host.unregisterAdapter({ name }));
  return { url, info };
}

test('an adapter is a model from its registration, through its replacement, to its removal', async () => {
  expect((await register('inhouse', 'First')).info).toMatchObject({ name: 'hand', remote: true });
  expect(await ask(node, 'inhouse')).toBe('First');
  await register('inhouse', 'Second');
  expect(await ask(node, 'inhouse')).toBe('Second');
  await node.clients.host.unregisterAdapter({ name: 'inhouse' });
  expect(await codeOf(ask(node, 'inhouse'))).toBe('unknown_model');
});

test.each([
  [{ name: 'scripted' }, 'name_taken'],
  [{ name: 'claude-mine' }, 'name_taken'],
  [{ name: 'a/b' }, 'invalid_request'],
  [{ name: 'a\0' }, 'invalid_request'],
  [{ token: 'wrong' }, 'adapter_unavailable'],
  [{ token: '' }, 'adapter_unavailable'],
  [{ url: 'nowhere' }, 'adapter_unavailable'],
])('registering with %j fails with %s, and stores nothing', async (change, code) => {
  const { url } = await register('good', 'Hello');
  expect(await codeOf(node.clients.host.registerAdapter({ name: 'bad', url, token, ...change }))).toBe(code);
  expect((await node.clients.host.listModels({})).models.map(({ name }) => name)).toEqual(['good', 'scripted']);
});

test('models are listed by name, in pages', async () => {
  await register('zeta', 'Z');
  await register('alpha', 'A');
  const { host } = node.clients;
  const first = await host.listModels({ pageSize: 2 });
  expect(first.models).toMatchObject([{ name: 'alpha', info: { remote: true } }, { name: 'scripted' }]);
  const second = await host.listModels({ pageSize: 2, pageToken: first.nextPageToken });
  expect(second).toMatchObject({ models: [{ name: 'zeta' }], nextPageToken: '' });
  expect(await codeOf(host.listModels({ pageToken: 'nonsense' }))).toBe('invalid_page_token');
});

describe.skipIf(!hasPostgres)('in a shared database', () => {
  beforeAll(async () => {
    await node.close();
    node = await startHost({ env, database: 'postgres' });
  });

  async function neighbour(options) {
    const other = await startHost({ storage: node.storage, token: 'another-admin-token-0123', ...options });
    onTestFinished(other.close);
    return other;
  }

  test('another node sees a registration at once, and its removal within seconds', async () => {
    const other = await neighbour({ env });
    expect(await codeOf(ask(other, 'shared'))).toBe('unknown_model');
    await register('shared', 'Hello');
    expect(await ask(other, 'shared')).toBe('Hello');
    await node.clients.host.unregisterAdapter({ name: 'shared' });
    await eventually(async () => expect(await codeOf(ask(other, 'shared'))).toBe('unknown_model'));
  });

  test('the token cannot be read from the database, or by a node with another secret', async () => {
    await register('sealed', 'Hello');
    const [row] = await sql(node.storage.FENCELINE_DATABASE_URL, 'select * from fenceline.adapters');
    expect(Object.values(row).join()).not.toContain(token);
    await expect(ask(await neighbour({}), 'sealed')).rejects.toThrow(/same FENCELINE_SECRET/);
  });

  test('a row serves its own tenant, and only as it was written', async () => {
    const { url: adapterUrl } = await register('bound', 'Hello');
    const url = node.storage.FENCELINE_DATABASE_URL;
    const database = openPostgres({ url, listenUrl: url });
    onTestFinished(() => database.close());
    const registry = new AdapterRegistry(database, env.FENCELINE_SECRET);
    expect([await registry.find('other', 'bound'), await registry.names('other')]).toEqual([undefined, []]);
    expect(await registry.find('default', 'bound')).toBeDefined();
    await sql(url, 'update fenceline.adapters set url = $1', [`${adapterUrl}/`]);
    await expect(registry.find('default', 'bound')).rejects.toThrow(/cannot decrypt/);
  });
});
