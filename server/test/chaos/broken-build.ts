import { cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from '../support/databases.js';
import { packageRoot } from './harness.js';

export interface Patch {
  /** Every file in it is patched. */
  readonly folder: string;
  readonly find: RegExp;
  readonly replace: string;
}

/** An append from an earlier epoch is let through, to the end of the log. */
export const withoutEpochGuard: Patch[] = [
  { folder: 'server/migrations', find: /set head = a\.head \+ 1,/g, replace: 'set head = s.head + 1,' },
  {
    folder: 'server/migrations',
    find: /and s\.head = a\.head and s\.epoch = a\.epoch;/g,
    replace: 'and (s.head = a.head or s.epoch > a.next_epoch) returning s.head - 1 into a.head;',
  },
];

/** An executor starts a call on every dispatch. */
export const withoutDeduplication: Patch[] = [
  { folder: 'dist/client-ts/src/run', find: /!this\.#started\.has\(callId\)/g, replace: 'true' },
];

/** Copies the built package, patches the copy and returns its root. */
export function brokenBuild(patches: Patch[]) {
  const root = scratchFolder();
  for (const path of ['package.json', 'dist', 'server/migrations']) {
    cpSync(join(packageRoot, path), join(root, path), { recursive: true });
  }
  symlinkSync(join(packageRoot, 'node_modules'), join(root, 'node_modules'));
  for (const { folder, find, replace } of patches) {
    const files = readdirSync(join(root, folder)).map((name) => join(root, folder, name));
    const matching = files.filter((file) => readFileSync(file, 'utf8').match(find));
    if (matching.length === 0) throw new Error(`Nothing in ${folder} matches ${find} any more; update the patch`);
    for (const file of matching) writeFileSync(file, readFileSync(file, 'utf8').replace(find, replace));
  }
  return root;
}
