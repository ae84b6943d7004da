import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { connectionFileIn } from '#client-internal';

/** The token of an earlier start, so that clients survive a restart. */
export async function readSavedToken(home: string): Promise<string | undefined> {
  try {
    const { token } = JSON.parse((await readFile(connectionFileIn(home), 'utf8')).trim());
    return typeof token === 'string' && token ? token : undefined;
  } catch {
    return undefined;
  }
}

/** Tells this user's clients where the server is. Only that user can read it. */
export async function writeConnectionFile(home: string, connection: { url: string; token?: string }): Promise<void> {
  const draft = `${connectionFileIn(home)}.${process.pid}`;
  await mkdir(home, { recursive: true, mode: 0o700 });
  await writeFile(draft, `${JSON.stringify(connection, undefined, 2)}\n`, { mode: 0o600 });
  await rename(draft, connectionFileIn(home));
}
