import { mkdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import type { AgentOptions } from '../../agent.js';
import { Connection, type ConnectionOptions } from '../../connection/connection.js';
import type { Checkpoints } from '../../connection/platform.js';
import { ConfigError } from '../../errors.js';
import { decodeSession, type SessionInfo } from '../../sessions.js';
import { withCode } from './format.js';
import { readSnapshot } from './read.js';
import { restore } from './restore.js';
import { SnapshotFile } from './snapshot-file.js';

const SESSION_ID = /^[A-Za-z0-9_-]{1,128}$/;

export function checkpoints(checkpointDir: string): Checkpoints {
  const folder = resolve(checkpointDir);
  return {
    async prepare() {
      await mkdir(folder, { recursive: true, mode: 0o700 }).catch((error) => Promise.reject(withCode(folder, error)));
    },
    of(id, connection, options) {
      // The id becomes a file name, whether it came from a user or from a server.
      if (!SESSION_ID.test(id)) {
        const rule = 'A session id is 1 to 128 letters, digits, _ or -';
        throw new ConfigError('invalid_session_id', `${rule}, not ${JSON.stringify(id)}`);
      }
      return new SnapshotFile(join(folder, `${id}.jsonl`), id, connection, options);
    },
  };
}

/** Writes a snapshot of the session's finished turns. It extends an earlier one, and overwrites nothing else. */
export async function exportSession(sessionId: string, file: string, options: ConnectionOptions = {}): Promise<void> {
  await new SnapshotFile(resolve(file), sessionId, new Connection(options), options).save();
}

/** Gives the server whatever it lacks of a snapshot. Settings in `options` take the place of the saved ones. */
export async function importSession(file: string, options: AgentOptions<unknown> = {}): Promise<SessionInfo> {
  try {
    const { session } = await readSnapshot(file);
    return decodeSession(await restore(new Connection(options), file, session, options));
  } catch (error) {
    throw withCode(file, error);
  }
}
