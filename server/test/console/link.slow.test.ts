import { expect, onTestFinished, test } from 'vitest';
import { freshDatabase } from '../support/databases.js';
import { startServer } from '../support/process.js';

async function outputOf(args: string[]) {
  const server = await startServer({ env: { ...(await freshDatabase('embedded')), FENCELINE_TOKEN: '' }, args });
  onTestFinished(() => server.stop());
  expect(server.output()).not.toContain('fl_');
  return server.output();
}

test('a local server prints a link whose code signs in', async () => {
  const [, url, code] = /Console: +(\S+)#code=(\S+)/.exec(await outputOf([]));
  const response = await fetch(`${url}sign-in`, { method: 'POST', headers: { authorization: `Bearer ${code}` } });
  expect(await response.text()).toMatch(/^fl_/);
});

test('a server that others can reach puts no code in its log', async () => {
  expect(await outputOf(['--host', '0.0.0.0'])).toMatch(/Console: +\S+\/console\/\n/);
});
