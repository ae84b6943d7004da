import { hash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { packagePath } from '../package-path.js';

export interface ConsoleFile {
  readonly type: string;
  readonly etag: string;
  readonly plain: Buffer;
  readonly gzipped: Buffer;
}

/** The names hold no hash, so during a rolling upgrade every node has every file that a page asks for. */
const types = new Map([
  ['console.js', 'text/javascript; charset=utf-8'],
  ['console.css', 'text/css; charset=utf-8'],
  ['icon.svg', 'image/svg+xml'],
]);

const loaded = new Map<string, ConsoleFile>();

/** Any name but an asset's is one of the console's own routes, and gets its page. */
export async function consoleFile(wanted: string): Promise<ConsoleFile> {
  const name = types.has(wanted) ? wanted : 'index.html';
  const file = loaded.get(name) ?? (await load(name));
  loaded.set(name, file);
  return file;
}

async function load(name: string): Promise<ConsoleFile> {
  const plain = await readFile(packagePath(`dist/console/${name}`));
  const type = types.get(name) ?? 'text/html; charset=utf-8';
  return { type, etag: `W/"${hash('sha256', plain, 'base64url')}"`, plain, gzipped: await promisify(gzip)(plain) };
}
