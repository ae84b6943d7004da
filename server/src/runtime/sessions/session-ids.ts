import { hash, randomUUID } from 'node:crypto';
import { SESSION_ID } from '../../loop/ids.js';
import type { Queryable } from '../../store/database.js';
import { findSession, type SessionRow } from '../../store/entries.js';
import { checkFormat, sessionNotFound } from '../session-log.js';

export const shortHash = (data: string | Uint8Array): string => hash('sha256', data).slice(0, 24);

/** Derived from the request's id, so that a retry lands on the same session from any node. */
export const newSessionId = (tenant: string, purpose: string, requestId: string): string =>
  `ses_${shortHash(JSON.stringify([tenant, purpose, requestId || randomUUID()]))}`;

/** An id that no session can have is simply not found. */
export function checkSessionId(id: string): string {
  if (!SESSION_ID.test(id)) throw sessionNotFound(id);
  return id;
}

/** For reading a session without its driver. */
export async function requireSession(database: Queryable, tenant: string, id: string): Promise<SessionRow> {
  const row = await findSession(database, tenant, checkSessionId(id));
  if (!row) throw sessionNotFound(id);
  checkFormat(row, id);
  return row;
}
