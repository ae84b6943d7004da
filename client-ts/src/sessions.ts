import { timestampDate } from '@bufbuild/protobuf/wkt';
import { checkMetadata } from './agent.js';
import { Connection, type ConnectionOptions } from './connection/connection.js';
import { type Checkpoints, platform } from './connection/platform.js';
import type * as wire from './gen/fenceline/v1/session_pb.js';
import { invalid } from './settings.js';

export interface SessionInfo {
  id: string;
  /** The host agent, if any. */
  agent?: string;
  metadata: Record<string, string>;
  turns: number;
  /** The run in progress, if any. */
  activeRunId?: string;
  createdAt?: Date;
  updatedAt?: Date;
}

export interface CheckpointOptions {
  /** On Node, the folder in which a snapshot of the session is kept up to date, as `<id>.jsonl`. */
  readonly checkpointDir?: string;
}

export interface ListOptions extends ConnectionOptions {
  /** Keeps the sessions that have all of these labels. */
  readonly metadata?: Readonly<Record<string, string>>;
}

/** Newest first. Fetches a page at a time, as the loop gets to it. */
export async function* listSessions(options: ListOptions = {}): AsyncGenerator<SessionInfo> {
  const connection = new Connection(options);
  let pageToken = '';
  do {
    const request = { metadata: checkMetadata(options.metadata), pageToken };
    const page = await connection.call(({ sessions }, call) => sessions.listSessions(request, call));
    yield* page.sessions.map(decodeSession);
    pageToken = page.nextPageToken;
  } while (pageToken);
}

/** Removes a session and its content for good. A missing session is not an error. */
export async function deleteSession(
  sessionId: string,
  options: ConnectionOptions & CheckpointOptions = {},
): Promise<void> {
  // Any other value would be sent as some text, and pass for a session that is missing.
  if (typeof sessionId !== 'string') throw invalid('sessionId', 'a string');
  const connection = new Connection(options);
  const checkpoint = checkpointsOf(options)?.of(sessionId, connection, options);
  await connection.call(({ sessions }, call) => sessions.deleteSession({ sessionId }, call));
  await checkpoint?.remove();
}

export function checkpointsOf({ checkpointDir }: CheckpointOptions): Checkpoints | undefined {
  if (checkpointDir === undefined) return undefined;
  if (!platform.checkpoints) throw invalid('checkpointDir', 'left out in a browser, which has no files');
  if (typeof checkpointDir !== 'string' || !checkpointDir) throw invalid('checkpointDir', 'the path of a folder');
  return platform.checkpoints(checkpointDir);
}

export function decodeSession(session: wire.Session | undefined): SessionInfo {
  if (!session) throw new Error('the server sent no session');
  const { id, agent, metadata, turns, activeRunId, createdAt, updatedAt } = session;
  return {
    id,
    agent: agent || undefined,
    metadata,
    turns,
    activeRunId: activeRunId || undefined,
    createdAt: createdAt && timestampDate(createdAt),
    updatedAt: updatedAt && timestampDate(updatedAt),
  };
}
