import { create } from '@bufbuild/protobuf';
import { type ListMessagesRequest, type ListMessagesResponse, ListMessagesResponseSchema, type Message } from '#proto';
import { findSession, scanEntries } from '../store/entries.js';
import type { Caller, Node } from './node.js';
import { checkPageToken, pageSizeOf } from './paging.js';
import { checkSessionId } from './session-ids.js';
import { sessionNotFound } from './session-log.js';

export async function listMessages(
  { database }: Node,
  { tenant }: Caller,
  request: ListMessagesRequest,
): Promise<ListMessagesResponse> {
  const { sessionId, newestFirst, turn } = request;
  const row = await findSession(database, tenant, checkSessionId(sessionId));
  if (!row) throw sessionNotFound(sessionId);
  const [from, skipped = 0] =
    checkPageToken(request.pageToken, /^\d{1,9}-\d{1,9}$/)
      ?.split('-')
      .map(Number) ?? [];
  const range = newestFirst
    ? { first: 1, last: Math.min(from ?? row.head, row.head), newestFirst }
    : { first: from ?? 1, last: row.head };
  const messages: Message[] = [];
  for await (const { seq, entry } of scanEntries(database, row.key, range)) {
    const found = entry.records.flatMap(({ message }) =>
      message && (!turn || message.turn === turn) ? [message] : [],
    );
    for (const [position, message] of (newestFirst ? found.reverse() : found).entries()) {
      if (seq === from && position < skipped) continue;
      if (messages.length === pageSizeOf(request.pageSize)) {
        return create(ListMessagesResponseSchema, { messages, nextPageToken: `${seq}-${position}` });
      }
      messages.push(message);
    }
  }
  return create(ListMessagesResponseSchema, { messages });
}
