import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it, onTestFinished, vi } from 'vitest';
import { scratchFolder } from '../support/databases.js';
import { bridged, builtIn } from './adapters.js';

const path = (relative: string) => fileURLToPath(new URL(`../../../${relative}`, import.meta.url));
const page = readFileSync(path('docs/models.md'), 'utf8');
const target = { url: 'http://127.0.0.1:1', apiKey: 'some-key' };

it('builds the models in the example', async () => {
  vi.stubEnv('ANTHROPIC_API_KEY', target.apiKey).stubEnv('ANTHROPIC_BASE_URL', target.url);
  onTestFinished(() => void vi.unstubAllEnvs());
  const file = join(scratchFolder(), 'example.ts');
  const source = (/```ts\n(.*?)```/s.exec(page)?.[1] ?? '')
    .replace('fenceline/server', path('server/src/index.ts'))
    .replace(/@ai-sdk\/[\w-]+/, (name) => path(`node_modules/${name}/dist/index.mjs`));
  writeFileSync(file, source);
  const { models } = await import(file);
  expect(Object.values(models).map(({ info }) => info.adapter)).toEqual([
    'anthropic',
    'openai-chat',
    'ai-sdk/vllm.chat',
  ]);
});

it.each([
  ['Messages', builtIn[0]],
  ['Responses', builtIn[1]],
  ['Chat Completions', builtIn[2]],
  ['AI SDK', bridged[0]],
])('lists the params that a run may set for %s', (api, [, build]) => {
  const listed = new RegExp(`^\\| ${api} +\\| (.*?) \\|`, 'm').exec(page)?.[1].match(/\w+/g);
  const taken = build(target).paramsProblem?.('{"other":1}')?.split('takes ')[1].split(', ');
  expect(listed?.sort()).toEqual(taken?.sort());
  expect(taken).not.toHaveLength(0);
});
