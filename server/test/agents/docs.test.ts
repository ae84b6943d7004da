import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { loadConfig } from '../../src/config/config.js';
import { agentSchema, configSchema, mcpServerSchema, scheduleSchema } from '../../src/config/schema.js';
import { defaultLimits } from '../../src/limits.js';
import { packagePath } from '../../src/package-path.js';
import { defaultTiming } from '../../src/timing.js';
import { codeBlocks, configFile } from './support.js';

const reference = readFileSync(packagePath('docs/configuration.md'), 'utf8');
const undocumented = (names) => names.filter((name) => !reference.includes(`\`${name}\``));

test('the reference has every limit and timing, with its default', () => {
  const UNITS = { KiB: 1024, MiB: 1024 * 1024 };
  const tables = reference.slice(reference.indexOf('## `limits`'));
  const rows = [...tables.matchAll(/^\| `(\w+)` +\| ([\d,]+)(?: (KiB|MiB))? /gm)];
  const documented = rows.map(([, key, digits, unit]) => [key, digits.replaceAll(',', '') * (UNITS[unit] ?? 1)]);
  expect(Object.fromEntries(documented)).toEqual({ ...defaultLimits, ...defaultTiming });
});

test('the reference has every key, and every variable that the server reads', () => {
  const keys = [configSchema, agentSchema, mcpServerSchema, scheduleSchema].flatMap(({ shape }) => Object.keys(shape));
  expect(undocumented(keys)).toEqual(['$schema']);
  const files = readdirSync(packagePath('server/src'), { recursive: true }).filter((name) =>
    /(?<!\.test)\.ts$/.test(name),
  );
  const source = files.map((name) => readFileSync(packagePath(`server/src/${name}`), 'utf8')).join();
  expect(undocumented([...new Set(source.match(/\b(FENCELINE|OTEL)_[A-Z_]+/g))])).toEqual([]);
});

test.for(['configuration', 'tools', 'schedules', 'writing-an-adapter'])(
  'the configs in docs/%s.md load',
  async (page) => {
    const env = { ANTHROPIC_API_KEY: 'key', ANTHROPIC_BASE_URL: 'http://127.0.0.1:1', TEAM_KEY: 'key' };
    const blocks = codeBlocks(page, 'yaml');
    expect(blocks).not.toEqual([]);
    for (const block of blocks)
      await loadConfig({ config: configFile(block) }, { ...env, INHOUSE_TOKEN: 't', CRM_TOKEN: 't' });
  },
);
