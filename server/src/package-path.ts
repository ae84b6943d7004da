import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const root = dirname(createRequire(import.meta.url).resolve('fenceline/package.json'));

/** A file that ships with the package, whether this code runs from source or from `dist`. */
export const packagePath = (path: string): string => join(root, path);
