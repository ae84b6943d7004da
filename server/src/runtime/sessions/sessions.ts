import { create, toBinary } from '@bufbuild/protobuf';
import { timestampFromDate } from '@bufbuild/protobuf/wkt';
import {
  type AgentSettings,
  type CreateSessionRequest,
  type ListSessionsRequest,
  type ListSessionsResponse,
  ListSessionsResponseSchema,
  type Session,
  SessionSchema,
} from '#proto';
import { runIdOf } from '../../loop/ids.js';
import { pinAgent } from '../../loop/inputs.js';
import { findSessions, type SessionSummary, summarizeSession } from '../../store/sessions.js';
import type { Driver } from '../driver.js';
import type { Drivers } from '../drivers.js';
import type { Caller, Node } from '../node.js';
import { checkIdLength, checkMetadata } from '../requests/check-fields.js';
import { pageSizeOf, positionAfter, withinBytes } from '../requests/paging.js';
import { resolvePin } from '../requests/pin.js';
import { sessionNotFound } from '../session-log.js';
import { checkSessionId, newSessionId } from './session-ids.js';

export async function createSession(
  drivers: Drivers,
  { tenant }: Caller,
  request: CreateSessionRequest,
): Promise<Session> {
  const { metadata, requestId } = request;
  checkIdLength(requestId, 'request_id');
  checkMetadata(drivers.node.limits, metadata);
  const { pin } = await resolvePin(drivers.node, tenant, undefined, request);
  return drivers.use(tenant, newSessionId(tenant, 'session', requestId), async (driver) => {
    if (driver.log.exists) await driver.sync();
    await driver.submit((state) => (state.pin ? [] : pinAgent(state, pin)), { metadata });
    return describeSession(driver);
  });
}

export async function getSession(drivers: Drivers, { tenant, session }: Caller, id: string): Promise<Session> {
  return drivers.use(tenant, checkSessionId(id), async (driver) => {
    await driver.sync();
    const described = await describeSession(driver);
    // A host agent's prompt and params are not for a browser.
    return session ? { ...described, settings: undefined } : described;
  });
}

export async function listSessions(
  { database, limits }: Node,
  { tenant }: Caller,
  { metadata, pageSize, pageToken }: ListSessionsRequest,
): Promise<ListSessionsResponse> {
  checkMetadata(limits, metadata);
  const limit = pageSizeOf(pageSize);
  const before = positionAfter(pageToken);
  const rows = await findSessions(database, { tenant, metadata, before, limit: limit + 1 });
  const page = rows.slice(0, limit).map((row) => sessionOf(row));
  const sessions = withinBytes(page, (session) => toBinary(SessionSchema, session).length);
  const nextPageToken = sessions.length < rows.length ? rows[sessions.length - 1]?.position : '';
  return create(ListSessionsResponseSchema, { sessions, nextPageToken });
}

export async function describeSession({ log, node }: Driver): Promise<Session> {
  const summary = await summarizeSession(node.database, log.key);
  if (!summary) throw sessionNotFound(log.id);
  return sessionOf(summary, log.state.pin?.settings);
}

export function sessionOf(
  { activeTurn, createdAt, updatedAt, ...row }: SessionSummary,
  settings?: AgentSettings,
): Session {
  return create(SessionSchema, {
    ...row,
    settings,
    activeRunId: activeTurn ? runIdOf(row.id, activeTurn) : '',
    createdAt: timestampFromDate(createdAt),
    updatedAt: timestampFromDate(updatedAt),
  });
}
