import { equals, toBinary } from '@bufbuild/protobuf';
import type { Pin } from '#log';
import {
  addPiece,
  IfBusy,
  type ImportSessionRequest,
  type Message,
  MessageSchema,
  messagePieces,
  type Session,
} from '#proto';
import { quote, Refusal } from '../../errors.js';
import { checkLimit } from '../../limits.js';
import { Draft } from '../../loop/draft.js';
import { SESSION_ID } from '../../loop/ids.js';
import { checkTurns, importTurn, invalidHistory, turnsOf } from '../../loop/imported.js';
import { refuseIfBusy } from '../../loop/inputs.js';
import { refsIn } from '../../loop/messages.js';
import { messagesIn } from '../../loop/records.js';
import type { SessionState } from '../../loop/state.js';
import { type Append, appendAll } from '../../store/append.js';
import { requireArtifacts } from '../../store/artifacts.js';
import { findTurnEnd, scanEntries } from '../../store/entries.js';
import { type AppendOptions, appendOf, type SessionIdentity } from '../append-of.js';
import type { Driver } from '../driver.js';
import type { Drivers } from '../drivers.js';
import type { Caller } from '../node.js';
import { checkMetadata } from '../requests/check-fields.js';
import { MAX_PAGE_BYTES } from '../requests/paging.js';
import { resolvePin } from '../requests/pin.js';
import { requireSession } from './session-ids.js';
import { describeSession } from './sessions.js';

interface Import {
  readonly session: Session;
  readonly provider: ImportSessionRequest['provider'];
  readonly messages: readonly Message[];
}

export async function importSession(
  drivers: Drivers,
  { tenant }: Caller,
  { session, provider, messages: pieces }: ImportSessionRequest,
): Promise<Session> {
  const { limits, peers } = drivers.node;
  if (!session || !SESSION_ID.test(session.id)) {
    throw new Refusal('invalid_request', 'session.id must be 1 to 128 letters, digits, _ or -');
  }
  checkMetadata(limits, session.metadata);
  const messages: Message[] = [];
  for (const piece of pieces) addPiece(messages, piece);
  checkLimit(limits, 'importTurns', turnsOf(messages).length, 'The number of turns in one import');
  for (const message of messages) checkListable(message);
  return drivers.use(tenant, session.id, async (driver) => {
    do await driver.sync();
    while (!(await tryImport(driver, { session, provider, messages })));
    await driver.sync();
    peers.announce(driver.log);
    return describeSession(driver);
  });
}

/** False if another writer got in first. */
async function tryImport(driver: Driver, { session, provider, messages }: Import): Promise<boolean> {
  const { node, log } = driver;
  const { state, key, tenant, id } = log;
  const held = messages.filter(({ index }) => index <= state.messages);
  const added = messages.slice(held.length);
  await requireSame(driver, held);
  const [next] = added;
  if (!next && state.head > 0) return true;
  refuseIfBusy(state, id, IfBusy.REJECT);
  if (next && next.index !== state.messages + 1) {
    throw invalidHistory(next, `leaves a gap: the session has ${state.messages} messages`);
  }
  if (next && next.turn <= state.turns) throw diverged(id, next);
  const turns = turnsOf(added);
  checkTurns(state.history, turns);

  // An export shows a host agent's settings, but only its name counts.
  const settings = session.agent ? undefined : session.settings;
  const { pin } = await resolvePin(node, tenant, state.pin, { settings, agent: session.agent, provider });
  await requireArtifacts(node.database, tenant, refsIn(added.flatMap(({ parts }) => parts)));
  const appends = appendsOf({ key, tenant, id }, state, pin, next ? turns : [[]], { metadata: session.metadata });
  return appendAll(node.database, appends);
}

/** An entry for each turn, so that a fork can cut at any of them. */
function appendsOf(
  identity: SessionIdentity,
  from: SessionState,
  pin: Pin,
  turns: readonly Message[][],
  options: AppendOptions,
): Append[] {
  let state = from;
  return turns.map((messages) => {
    const draft = new Draft(identity.id, state, Date.now());
    draft.add(importTurn(state, pin, messages));
    const append = appendOf(identity, draft, options);
    state = { ...draft.state, head: state.head + 1 };
    return append;
  });
}

/** Throws unless the session has these very messages. */
async function requireSame({ log, node: { database } }: Driver, messages: readonly Message[]): Promise<void> {
  const [start] = messages;
  if (!start) return;
  const row = await requireSession(database, log.tenant, log.id);
  const first = ((await findTurnEnd(database, row, start.turn - 1))?.seq ?? 0) + 1;
  let matched = 0;
  for await (const { entry } of scanEntries(database, row.key, { first, last: row.head })) {
    for (const stored of messagesIn(entry).filter(({ index }) => index >= start.index)) {
      const given = messages[matched++] ?? start;
      if (!equals(MessageSchema, stored, given)) throw diverged(log.id, given);
      if (matched === messages.length) return;
    }
  }
  throw diverged(log.id, start);
}

/** What is stored must fit in the responses that will carry it. */
function checkListable(message: Message): void {
  if (messagePieces(message).every((piece) => toBinary(MessageSchema, piece).length <= MAX_PAGE_BYTES)) return;
  throw invalidHistory(message, 'has a name or an error that is too long');
}

const diverged = (id: string, { index }: Message): Refusal =>
  new Refusal('history_diverged', `The session ${quote(id)} went another way at message ${index}`);
