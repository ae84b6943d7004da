import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { build } from 'rolldown';
import { expect, test } from 'vitest';
import { connect } from './browser.js';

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

test('a url that cannot be parsed is a ConfigError, as on Node', () => {
  expect(() => connect({ url: 'http://' })).toThrow(expect.objectContaining({ code: 'invalid_url' }));
});
