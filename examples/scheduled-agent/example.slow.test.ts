import { execFile } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { freshDatabase } from '../../server/test/support/databases.js';
import { cli, startServer } from '../../server/test/support/process.js';

const path = (name) => fileURLToPath(new URL(name, import.meta.url));

test("the README's commands write the report", async () => {
  const blocks = [...readFileSync(path('README.md'), 'utf8').matchAll(/```sh\n(.*?)```/gs)].map(([, block]) => block);
  const [serve, ...steps] = blocks;
  const server = await startServer({ env: await freshDatabase(), args: serve.trim().split(' ').slice(3) });
  onTestFinished(async () => {
    await server.stop('SIGTERM');
    rmSync(path('reports/today.md'), { force: true });
  });
  const script = steps.join('').replaceAll('npx fenceline', `"${process.execPath}" "${cli}"`);
  const env = { PATH: process.env.PATH, FENCELINE_URL: server.url, FENCELINE_TOKEN: server.token };
  const { stdout } = await promisify(execFile)('sh', ['-ec', script], { env, timeout: 120_000 });
  expect(stdout).toMatch(/files__write_file.*\nThe report is in today.md.\nNothing is on fire.\n$/);
});
