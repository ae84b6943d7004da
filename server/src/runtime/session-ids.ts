import { createHash, randomUUID } from 'node:crypto';
import { Refusal } from '../errors.js';
import { checkLimit, type Limits } from '../limits.js';
import { SESSION_ID } from '../loop/ids.js';
import type { Queryable } from '../store/database.js';
import { findSession, type SessionRow } from '../store/entries.js';
import { checkFormat, sessionNotFound } from './session-log.js';

const MAX_ID_CHARS = 128;

export const shortHash = (data: string | Uint8Array): string =>
  createHash('sha256').update(data).digest('hex').slice(0, 24);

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

export function checkIdLength(id: string, field: string): void {
  if (id.length > MAX_ID_CHARS)
    throw new Refusal('invalid_request', `${field} is longer than ${MAX_ID_CHARS} characters`);
}

export function checkMetadata(limits: Limits, metadata: Readonly<Record<string, string>>): void {
  const text = Object.entries(metadata).flat().join(' ');
  checkLimit(limits, 'metadataBytes', Buffer.byteLength(text), 'The size of the metadata');
  if (text.includes('\0') || !text.isWellFormed()) {
    throw new Refusal('invalid_request', 'metadata cannot hold a NUL character or half a surrogate pair');
  }
}
