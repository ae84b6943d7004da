import { create, toBinary } from '@bufbuild/protobuf';
import {
  type ListMessagesRequest,
  type ListMessagesResponse,
  ListMessagesResponseSchema,
  type Message,
  MessageSchema,
  messagePieces,
} from '#proto';
import { messagesIn } from '../../loop/records.js';
import type { Queryable } from '../../store/database.js';
import { type EntryRange, findTurnEnd, type SessionRow, scanEntries } from '../../store/entries.js';
import type { Caller, Node } from '../node.js';
import { checkPageToken, MAX_PAGE_BYTES, pageSizeOf } from '../requests/paging.js';
import { requireSession } from './session-ids.js';

/** An entry, and how many of its pieces earlier pages held. */
const PAGE_TOKEN = /^\d{1,9}-\d{1,9}$/;
const SPARE_ENTRIES = 16;

export async function listMessages(
  { database }: Node,
  { tenant }: Caller,
  request: ListMessagesRequest,
): Promise<ListMessagesResponse> {
  const { newestFirst, turn } = request;
  const row = await requireSession(database, tenant, request.sessionId);
  const [from, skipped = 0] = checkPageToken(request.pageToken, PAGE_TOKEN)?.split('-').map(Number) ?? [];
  const { first, last } = turn ? await entriesOfTurn(database, row, turn) : { first: 1, last: row.head };
  const range = newestFirst
    ? { first, last: Math.min(from ?? last, last), newestFirst }
    : { first: Math.max(from ?? first, first), last };
  const size = pageSizeOf(request.pageSize);
  const messages: Message[] = [];
  let bytes = 0;
  // Most entries hold one message.
  for await (const { seq, entry } of scanEntries(database, row.key, { ...range, wanted: size + SPARE_ENTRIES })) {
    const found = messagesIn(entry);
    for (const [position, piece] of (newestFirst ? found.reverse() : found).flatMap(messagePieces).entries()) {
      if (seq === from && position < skipped) continue;
      bytes += toBinary(MessageSchema, piece).length;
      if (messages.length === size || (bytes > MAX_PAGE_BYTES && messages.length > 0)) {
        return create(ListMessagesResponseSchema, { messages, nextPageToken: `${seq}-${position}` });
      }
      messages.push(piece);
    }
  }
  return create(ListMessagesResponseSchema, { messages });
}

/** No entry holds messages of two turns. A turn that never started has no entries. */
async function entriesOfTurn(database: Queryable, row: SessionRow, turn: number): Promise<EntryRange> {
  const [before, own] = await Promise.all([findTurnEnd(database, row, turn - 1), findTurnEnd(database, row, turn)]);
  const first = (before?.seq ?? 0) + 1;
  if (turn === row.activeTurn) return { first, last: row.head };
  return { first, last: own?.turn === turn ? own.seq : 0 };
}
