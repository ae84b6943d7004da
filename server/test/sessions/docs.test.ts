import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { scratchFolder } from '../support/databases.js';
import { sharedHost } from './support.js';

const host = await sharedHost();

test('the example of docs/sessions.md runs, and its snapshot has the checksum that the page describes', async () => {
  vi.stubEnv('FENCELINE_URL', host.url).stubEnv('FENCELINE_TOKEN', host.token);
  onTestFinished(() => void vi.unstubAllEnvs());
  const folder = scratchFolder();
  const page = readFileSync(new URL('../../../docs/sessions.md', import.meta.url), 'utf8');
  const source = /```ts\n(.*?)```/s.exec(page)[1].replace("'fenceline'", "'#client'").replaceAll("'./", `'${folder}/`);
  writeFileSync(join(folder, 'example.ts'), source);
  expect((await import(join(folder, 'example.ts'))).turns).toBe(2);

  const lines = readFileSync(join(folder, 'backup.jsonl'), 'utf8').trimEnd().split('\n');
  const { sha256 } = JSON.parse(lines.pop());
  const next = (sum, line) =>
    createHash('sha256')
      .update(sum + JSON.stringify(JSON.parse(line)))
      .digest('hex');
  expect(lines.reduce(next, '')).toBe(sha256);
  expect(page).toContain(lines[0]);
});
