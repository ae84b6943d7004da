import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { loadConfig } from '../../src/config/config.js';
import { configJsonSchema } from '../../src/config/schema.js';
import { configFile } from './support.js';

const load = (content, options = {}) => loadConfig({ config: configFile(content), ...options }, { TOKEN: 'abc' });

const clean = `# Für den Morgen
models:
  inhouse: { adapter: remote, url: 'http://127.0.0.1:1', tokenEnv: TOKEN }
agents:
  digest:
    model: inhouse
    systemPrompt: |
      Résume les tickets.
      日本語で 🙂
schedules:
  morning: { agent: digest, cron: '0 9 * * 1-5', timezone: Europe/Berlin, input: Quoi de neuf ça? }
limits:
  queuedRuns: 3
mcpServers:
  # none yet
`;

test.for([
  ['clean', clean],
  ['with a BOM', `\uFEFF${clean}`],
  ['with a BOM, CRLF and blank lines', `\uFEFF\n\n${clean}\n\n`.replaceAll('\n', '\r\n')],
  ['as UTF-16', Buffer.from(`\uFEFF${clean}`, 'utf16le')],
  ['as JSON with tabs', `\uFEFF${JSON.stringify(parse(clean), undefined, '\t')}`],
])('a file %s', async ([, content]) => {
  const { agents, schedules, limits } = await load(content);
  expect((await agents.get('digest').settings()).systemPrompt).toBe('Résume les tickets.\n日本語で 🙂\n');
  expect(schedules).toMatchObject([{ name: 'morning', input: 'Quoi de neuf ça?', tenant: 'default' }]);
  expect(limits).toMatchObject({ queuedRuns: 3, jsonDepth: 128 });
});

test.for([
  ['systemPrompt', 'systemPromt', ':7:5: agents.digest.systemPromt: There is no such setting'],
  ['model: inhouse', 'model: inhose', ':6:5: agents.digest.model: Unknown model "inhose"'],
  [
    'model: inhouse',
    'model: claude-sonnet-4-6',
    ':6:5: agents.digest.model: claude-sonnet-4-6 needs ANTHROPIC_API_KEY',
  ],
  ['model: inhouse', 'permission: ask', ':5:3: agents.digest: A permission mode that asks needs an approver'],
  ['model: inhouse', 'mcpServers: [crm]', ':6:18: agents.digest.mcpServers.0: There is no MCP server "crm"'],
  ['model: inhouse', 'output: { type: 7 }', ':5:3: agents.digest: The output schema is invalid'],
  ['  digest:', '  di gest:', ':5:3: agents.di gest: A name must be'],
  ['TOKEN', 'MISSING', ':3:58: models.inhouse.tokenEnv: The environment variable MISSING is not set'],
  [', tokenEnv: TOKEN', '', ':3:3: models.inhouse.tokenEnv: It is required'],
  ['adapter: remote', 'adapter: other', ':3:14: models.inhouse.adapter:'],
  ['0 9 * * 1-5', '0 25 * * *', ':11:29: schedules.morning.cron: The cron expression'],
  ['Europe/Berlin', 'Berlin', ':11:50: schedules.morning.timezone: "Berlin" is not an IANA time zone'],
  ['agent: digest', 'agent: diges', ':11:14: schedules.morning.agent: There is no agent "diges"'],
  ['queuedRuns: 3', 'queuedRuns: many', ':13:3: limits.queuedRuns:'],
  ['queuedRuns: 3', 'queuedRuns: 3\n  queuedRuns: 4', ':14:3: Map keys must be unique'],
  ['# none yet', 'crm: { args: [a] }', ':15:3: mcpServers.crm: Give either command or url'],
])('%j written as %j is refused at its line', async ([right, wrong, message]) => {
  await expect(load(clean.replace(right, wrong).replaceAll('\n', '\r\n'))).rejects.toThrow(`fenceline.yaml${message}`);
});

test('text in another encoding is refused, not garbled', async () => {
  await expect(load(Buffer.from('\nagents: { a: { systemPrompt: é } }', 'latin1'))).rejects.toThrow(
    ':2: The file is not',
  );
});

test.for(['token: sk_secret', 'tokenEnv: sk_secret', 'tokenEnv: sk_secret-1', 'tokenEnv: "sk_secret'])(
  'the refusal of %j does not repeat the secret',
  async (wrong) => {
    const { message } = await load(clean.replace('tokenEnv: TOKEN', wrong)).catch((error) => error);
    expect(message).toMatch(/yaml:\d/);
    expect(message).not.toContain('sk_secret');
  },
);

test("options replace the file's entries one by one, and their mistakes are not the file's", async () => {
  const config = await load(clean, { agents: { other: {} }, limits: { jsonDepth: 9, queuedRuns: undefined } });
  expect([...config.agents.keys()]).toEqual(['digest', 'other']);
  expect(config.limits).toMatchObject({ queuedRuns: 3, jsonDepth: 9 });
  await expect(load(clean, { agents: { digest: { model: 'nope' } } })).rejects.toThrow(/^agents.digest.model/);
});

test('the published JSON Schema takes a good file, and refuses a misspelt key', () => {
  const validate = new Ajv({ validateFormats: false }).compile(configJsonSchema());
  const { mcpServers: _, ...good } = parse(clean);
  expect(validate(good)).toBe(true);
  expect(validate({ ...good, limits: { queuedRun: 3 } })).toBe(false);
});
