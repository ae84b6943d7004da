import { create } from '@bufbuild/protobuf';
import { ArtifactPieceSchema, type ExportSessionRequest, type ExportSessionResponse, messagePieces } from '#proto';
import { refsIn } from '../../loop/messages.js';
import { messagesIn } from '../../loop/records.js';
import { readArtifact } from '../../store/artifacts.js';
import type { Queryable } from '../../store/database.js';
import { findTurnEnd, scanEntries } from '../../store/entries.js';
import type { Drivers } from '../drivers.js';
import type { Caller } from '../node.js';
import { piecesOf } from '../requests/paging.js';
import { sessionNotFound } from '../session-log.js';
import { requireSession } from './session-ids.js';
import { getSession } from './sessions.js';

export async function* exportSession(
  drivers: Drivers,
  caller: Caller,
  { sessionId, afterIndex }: ExportSessionRequest,
): AsyncGenerator<ExportSessionResponse['item']> {
  const { database } = drivers.node;
  const row = await requireSession(database, caller.tenant, sessionId);
  const session = await getSession(drivers, caller, sessionId);
  const { turn, seq: last } = (await findTurnEnd(database, row, row.turns)) ?? { turn: 0, seq: 0 };
  yield { case: 'session', value: { ...session, turns: turn, activeRunId: '' } };

  const first = afterIndex > 0 ? await entryReaching(database, row.key, last, afterIndex) : 1;
  const sent = new Set<string>();
  let reached = first - 1;
  for await (const { seq, entry } of scanEntries(database, row.key, { first, last })) {
    for (const message of messagesIn(entry).filter(({ index }) => index > afterIndex)) {
      for (const ref of refsIn(message.parts)) {
        if (sent.has(ref.sha256)) continue;
        sent.add(ref.sha256);
        for (const data of piecesOf(await readArtifact(database, caller.tenant, ref))) {
          yield { case: 'artifact', value: create(ArtifactPieceSchema, { ref, data }) };
        }
      }
      for (const value of messagePieces(message)) yield { case: 'message', value };
    }
    reached = seq;
  }
  // A deletion cut the scan short, and part of a history must not pass for the whole.
  if (reached < last) throw sessionNotFound(sessionId);
}

const PROBE_ENTRIES = 16;

/** An entry at or before the message with this index. It looks from the end, where a snapshot usually stands. */
async function entryReaching(database: Queryable, key: string, last: number, index: number): Promise<number> {
  for (let back = PROBE_ENTRIES; back < last; back *= 2) {
    const first = last - back + 1;
    for await (const { entry } of scanEntries(database, key, { first, last: first + PROBE_ENTRIES - 1 })) {
      if (messagesIn(entry).some((message) => message.index <= index)) return first;
    }
  }
  return 1;
}
