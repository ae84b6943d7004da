import '#client';
import { addressOf } from '#client-internal';
import { UsageError } from './exit-codes.js';

const shellQuote = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** For `eval`, so that tools other than this CLI can reach the local server. */
export function printEnv(): void {
  const { url, token } = addressOf({});
  if (!token) throw new UsageError('No local server has left a token. Start one with `fenceline serve`.');
  console.log(`export FENCELINE_URL=${shellQuote(url)} FENCELINE_TOKEN=${shellQuote(token)}`);
}
