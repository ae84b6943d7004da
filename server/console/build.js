// Bundles the console into dist/console. Types are checked by `npm run lint`.
import { copyFile, readdir, readFile, writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { build } from 'rolldown';

const source = (path) => fileURLToPath(new URL(path, import.meta.url));
const target = (name) => source(`../../dist/console/${name}`);

await build({
  input: source('main.tsx'),
  platform: 'browser',
  tsconfig: source('tsconfig.json'),
  transform: { define: { 'process.env.NODE_ENV': '"production"' } },
  // Libraries mark their files "use client", which means nothing here.
  checks: { moduleLevelDirective: false },
  output: { file: target('console.js'), minify: true, comments: { legal: true } },
});

const sheets = (await readdir(source('styles'))).sort().map((name) => readFile(source(`styles/${name}`)));
await writeFile(target('console.css'), await Promise.all(sheets));
for (const name of ['index.html', 'icon.svg']) await copyFile(source(name), target(name));
