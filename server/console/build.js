// Bundles the console into dist/console. Types are checked by `npm run lint`.
import { copyFile, readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'rolldown';

const source = (path) => fileURLToPath(new URL(path, import.meta.url));
const target = (name) => source(`../../dist/console/${name}`);

const { output } = await build({
  input: source('main.tsx'),
  platform: 'browser',
  tsconfig: source('tsconfig.json'),
  transform: { define: { 'process.env.NODE_ENV': '"production"' } },
  // Libraries mark their files "use client", which means nothing here.
  checks: { moduleLevelDirective: false },
  output: { file: target('console.js'), minify: true, comments: { legal: true, annotation: false } },
});

const sheets = (await readdir(source('styles'))).sort().map((name) => readFile(source(`styles/${name}`)));
await writeFile(target('console.css'), await Promise.all(sheets));
for (const name of ['index.html', 'icon.svg']) await copyFile(source(name), target(name));

// The bundle holds copies of its libraries, so their licences ship with it.
const libraries = new Set(
  output[0].moduleIds.flatMap((id) => /^.*node_modules[\\/](@[\w-]+[\\/])?[\w.-]+/.exec(id)?.[0] ?? []),
);
const licences = [...libraries].sort().map(async (folder) => {
  const { name, license } = JSON.parse(await readFile(join(folder, 'package.json'), 'utf8'));
  const file = (await readdir(folder)).find((other) => /^licen[cs]e/i.test(other));
  return `${name}: ${license}\n\n${file ? await readFile(join(folder, file), 'utf8') : ''}\n`;
});
await writeFile(target('../console-licenses.txt'), await Promise.all(licences));
