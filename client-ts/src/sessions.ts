import { timestampDate } from '@bufbuild/protobuf/wkt';
import { checkMetadata } from './agent.js';
import { Connection, type ConnectionOptions } from './connection/connection.js';
import type * as wire from './gen/fenceline/v1/session_pb.js';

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
export async function deleteSession(sessionId: string, options: ConnectionOptions = {}): Promise<void> {
  await new Connection(options).call(({ sessions }, call) => sessions.deleteSession({ sessionId }, call));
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
