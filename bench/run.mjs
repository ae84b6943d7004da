// Measures contenders in interleaved rounds and prints their medians. See docs/performance.md.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { tsImport } from 'tsx/esm/api';
import { pathTo, startChild, startService } from './harness/processes.mjs';
import { report } from './harness/report.mjs';

const { createDatabase, sql, startPostgres } = await tsImport('../server/test/support/postgres.ts', import.meta.url);

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    workloads: { type: 'string', default: 'idle,throughput,paced,latency,long' },
    rounds: { type: 'string', default: '3' },
    seconds: { type: 'string', default: '4' },
    warmup: { type: 'string', default: '10' },
    json: { type: 'string' },
  },
});
const names = positionals.length > 0 ? positionals : ['fenceline', 'dbos', 'langgraph'];
const postgres = await startPostgres(['shared_buffers=512MB', 'max_wal_size=4GB']);
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => postgres.remove().then(() => process.exit(1)));
const samples = [];

/** `family:option,option`, such as `restate:lean`. */
async function measure(name) {
  const [family, options = ''] = name.split(':');
  const folder = mkdtempSync(join(tmpdir(), 'fenceline-bench-'));
  const provider = await startService([pathTo('harness/provider.mjs')]);
  const databaseUrl = await createDatabase(postgres.url);
  const setting = {
    ...{ family, folder, databaseUrl, providerUrl: provider.url, postgresPid: postgres.pid() },
    ...{
      options: options.split(','),
      workloads: flags.workloads.split(','),
      seconds: +flags.seconds,
      warmup: +flags.warmup,
    },
  };
  // No real key, proxy or tracing endpoint can reach a contender.
  const env = { PATH: process.env.PATH, HOME: folder, NODE_ENV: 'production', NODE_OPTIONS: process.env.NODE_OPTIONS };
  const session = startChild(process.execPath, [pathTo('harness/session.mjs'), JSON.stringify(setting)], { env });
  session.lines.on('line', (line) => {
    console.error(name, line.replace(/(\.\d{3})\d+/g, '$1'));
    if (line.startsWith('{"workload"')) samples.push({ name, ...JSON.parse(line) });
  });
  const [code] = await session.closed;
  await provider.stop();
  await sql(postgres.url, `drop database ${new URL(databaseUrl).pathname.slice(1)} with (force)`);
  rmSync(folder, { recursive: true, force: true });
  if (code !== 0) throw new Error(`${name} failed`);
}

try {
  for (let round = 0; round < Number(flags.rounds); round++) for (const name of names) await measure(name);
} finally {
  await postgres.remove();
}
const machine = `Node ${process.version}, ${cpus().length} × ${cpus()[0].model}`;
if (flags.json) writeFileSync(flags.json, JSON.stringify({ machine, samples }));
console.log(`${machine}; medians of ${flags.rounds}\n\n${report(samples)}`);
