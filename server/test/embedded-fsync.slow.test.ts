import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Agent } from '#client';
import { freshDatabase, scratchFolder } from './support/databases.js';
import { startServer } from './support/process.js';

test('the embedded database syncs its write-ahead log for every commit', async () => {
  execFileSync('strace', ['-V']);
  const server = await startServer({ env: await freshDatabase('embedded') });
  onTestFinished(() => server.stop());
  const trace = join(scratchFolder(), 'trace');
  const strace = spawn('strace', ['-y', '-e', 'trace=fsync', '-o', trace, '-p', String(server.child.pid)]);
  await once(strace.stderr, 'data');

  const agent = new Agent({ ...server.connection, model: 'scripted' });
  for (let run = 0; run < 25; run++) await agent.run('Hello');
  strace.kill();
  await once(strace, 'close');
  // A run commits twice: once to start, and once with its reply.
  expect(readFileSync(trace, 'utf8').match(/pg_wal\/\w+>\) += 0/g)?.length).toBeGreaterThanOrEqual(50);
});
