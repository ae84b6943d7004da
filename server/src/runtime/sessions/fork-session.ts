import { v7 as timeOrderedUuid } from 'uuid';
import type { ForkSessionRequest, Session } from '#proto';
import { quote, Refusal } from '../../errors.js';
import { Draft } from '../../loop/draft.js';
import { foldEntry } from '../../loop/fold.js';
import { record } from '../../loop/records.js';
import { emptySession, type SessionState } from '../../loop/state.js';
import type { Queryable } from '../../store/database.js';
import { findSession, findTurnEnd, readEntries, scanEntries } from '../../store/entries.js';
import { insertFork, summarizeSession } from '../../store/sessions.js';
import { appendOf } from '../append-of.js';
import type { Drivers } from '../drivers.js';
import type { Caller } from '../node.js';
import { checkIdLength, checkMetadata } from '../requests/check-fields.js';
import { sessionNotFound } from '../session-log.js';
import { newSessionId, requireSession } from './session-ids.js';
import { getSession, sessionOf } from './sessions.js';

export async function forkSession(drivers: Drivers, caller: Caller, request: ForkSessionRequest): Promise<Session> {
  const { database, limits } = drivers.node;
  const { tenant } = caller;
  const { requestId, sessionId, turn } = request;
  checkIdLength(requestId, 'request_id');
  const id = newSessionId(tenant, `fork ${sessionId}`, requestId);
  if (await findSession(database, tenant, id)) return getSession(drivers, caller, id);

  const source = await requireSession(database, tenant, sessionId);
  const metadata = { ...(await summarizeSession(database, source.key))?.metadata, ...request.metadata };
  checkMetadata(limits, metadata);
  const end = await findTurnEnd(database, source, turn || source.turns);
  if (!end || (turn && end.turn !== turn)) {
    const which = turn ? `no finished turn ${turn}` : 'no finished turn';
    throw new Refusal('turn_not_finished', `The session ${quote(sessionId)} has ${which} to fork from`);
  }
  const shared = await stateAfter(database, source.key, end.seq);
  if (!shared) throw sessionNotFound(sessionId);

  const draft = new Draft(id, shared, Date.now());
  draft.add([record(end.turn, { case: 'forked', value: {} })]);
  const key = timeOrderedUuid();
  await insertFork(database, source.key, appendOf({ key, tenant, id }, draft, { metadata }));
  const fork = await summarizeSession(database, key);
  if (fork) return sessionOf(fork, shared.pin?.settings);
  // A retry of this request got there first, or the source was deleted.
  if (await findSession(database, tenant, id)) return getSession(drivers, caller, id);
  throw sessionNotFound(sessionId);
}

/** Folds from the checkpoint that was the latest then. Returns nothing if the session is deleted meanwhile. */
async function stateAfter(database: Queryable, key: string, seq: number): Promise<SessionState | undefined> {
  const [last] = await readEntries(database, key, { first: seq, last: seq });
  const first = last?.entry.base ?? seq;
  let state: SessionState = { ...emptySession, head: first - 1 };
  for await (const { entry } of scanEntries(database, key, { first, last: seq })) state = foldEntry(state, entry);
  return state.head === seq ? state : undefined;
}
