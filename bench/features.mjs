// Times each feature through each interface, at a usual size and at ten times that. See docs/performance.md.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { tsImport } from 'tsx/esm/api';
import { CLI, interfacesTo } from './features/interfaces.mjs';
import { runs } from './features/runs.mjs';
import { stored } from './features/stored.mjs';
import { startService } from './harness/processes.mjs';
import { median } from './harness/report.mjs';

const { startPostgres } = await tsImport('../server/test/support/postgres.ts', import.meta.url);
const { values: flags, positionals: filters } = parseArgs({
  allowPositionals: true,
  options: { samples: { type: 'string', default: '5' }, interfaces: { type: 'string' } },
});
const folder = mkdtempSync(join(tmpdir(), 'fenceline-bench-'));
const config = join(folder, 'fenceline.json');
writeFileSync(config, JSON.stringify({ agents: { echo: { model: 'scripted' } } }));
const postgres = await startPostgres(['shared_buffers=512MB', 'max_wal_size=4GB']);
const token = 'bench-token-0123456789';
const server = await startService([CLI, 'serve', '--port', '0', '--config', config], {
  FENCELINE_TOKEN: token,
  FENCELINE_HOME: folder,
  FENCELINE_DATABASE_URL: postgres.url,
  FENCELINE_LOG_LEVEL: 'warn',
});
const all = interfacesTo({ url: server.url, token }, folder);
const names = flags.interfaces?.split(',') ?? Object.keys(all);

/** After one untimed try. `prepare` makes what a sample uses up, and is not timed. */
async function medianMs({ prepare = (subject) => subject }, work, subject) {
  const times = [];
  for (let sample = 0; sample <= Number(flags.samples); sample++) {
    const prepared = await prepare(subject, all.connect);
    const start = performance.now();
    await work(prepared);
    times.push(performance.now() - start);
  }
  const ms = median(times.slice(1));
  return ms.toFixed(ms < 10 ? 1 : 0);
}

const row = (...cells) => console.log(`| ${cells.join(' | ')} |`);

try {
  row('Median ms', 'Sizes', ...names);
  row(...Array(names.length + 2).fill('---'));
  for (const feature of [...runs, ...stored]) {
    if (filters.length > 0 && !filters.some((filter) => feature.name.includes(filter))) continue;
    const sizes = [feature.size, feature.size * 10];
    const cells = names.map(() => []);
    for (const size of sizes) {
      const subject = await feature.setUp(size, all.connect);
      for (const [i, name] of names.entries()) {
        const way = feature[all[name].kind];
        if (way) cells[i].push(await medianMs(feature, (prepared) => way(all[name], prepared), subject));
      }
    }
    row(feature.name, sizes.map((size) => size.toLocaleString('en')).join(', '), ...cells.map((c) => c.join(', ')));
  }
} finally {
  await server.stop();
  await postgres.remove();
  rmSync(folder, { recursive: true, force: true });
}
process.exit(0);
