import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { build } from 'rolldown';
import { expect, test } from 'vitest';

test('the browser entry bundles with nothing from Node, to under 50 KB gzipped', async () => {
  const { output } = await build({
    input: fileURLToPath(new URL('browser.ts', import.meta.url)),
    platform: 'browser',
    external: /^node:/,
    output: { minify: true },
    write: false,
  });
  const [{ code, imports, exports }] = output;
  expect(exports).toEqual(expect.arrayContaining(['Agent', 'Session', 'connect']));
  expect(imports).toEqual([]);
  expect(code).not.toMatch(/\bBuffer\b|\bsetImmediate\b|FENCELINE_HOME/);
  expect(gzipSync(code).length).toBeLessThan(50_000);
});
