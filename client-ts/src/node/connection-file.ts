import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import envPaths from 'env-paths';
import type { Address } from '../connection/platform.js';
import { ConfigError } from '../errors.js';

/** The folder of the embedded database and the connection file. */
export const homeOf = (env: NodeJS.ProcessEnv): string =>
  env.FENCELINE_HOME || envPaths('fenceline', { suffix: '' }).data;

export const connectionFileIn = (home: string): string => join(home, 'connection.json');

/** Takes what is missing from the environment, then from the file that a local server writes. */
export function locate(given: Partial<Address>): Partial<Address> {
  const url = given.url || process.env.FENCELINE_URL || undefined;
  const token = given.token ?? (process.env.FENCELINE_TOKEN || undefined);
  const file = url && token !== undefined ? undefined : readConnectionFile();
  if (!file || (url && !sameAddress(url, file.url))) return { url, token };
  return { url: file.url, token: token ?? file.token };
}

const sameAddress = (a: string, b: string): boolean => URL.canParse(a) && new URL(a).href === new URL(b).href;

function readConnectionFile(): Address | undefined {
  const path = connectionFileIn(homeOf(process.env));
  try {
    // trim() also drops a byte order mark.
    const { url, token } = JSON.parse(readFileSync(path, 'utf8').trim());
    return { url: new URL(url).href, token: typeof token === 'string' ? token : undefined };
  } catch (error) {
    const { code, syscall } = error as NodeJS.ErrnoException;
    if (code === 'ENOENT') return undefined;
    // A parser's message would quote the file, and so the token.
    const cause = syscall ? `cannot be read (${code})` : 'is not JSON with a "url"';
    throw new ConfigError(
      'invalid_connection_file',
      `${path} ${cause}. Restart the server, or pass a url and a token.`,
    );
  }
}
