import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const require = createRequire(import.meta.url);
const root = dirname(require.resolve('fenceline/package.json'));

/** A file that ships with the package, whether this code runs from source or from `dist`. */
export const packagePath = (path: string): string => join(root, path);

export const version: string = require('fenceline/package.json').version;
