/** A message too large for one response travels in pieces. This is both ends of that. */
import { toBinary } from '@bufbuild/protobuf';
import { type Message, MessageSchema, type Part, PartSchema } from './gen/fenceline/v1/content_pb.js';

const MAX_WHOLE_BYTES = 3 * 1024 * 1024;
const PIECE_BYTES = 1024 * 1024;
/** A UTF-16 unit takes at most three bytes. */
const FRAGMENT_CHARS = 256 * 1024;

/** The message itself, unless it is too large. */
export function messagePieces(message: Message): Message[] {
  if (toBinary(MessageSchema, message).length <= MAX_WHOLE_BYTES) return [message];
  const pieces: Message[] = [];
  let room = 0;
  for (const part of message.parts.flatMap(fragmentsOf)) {
    const bytes = toBinary(PartSchema, part).length;
    if (bytes > room || pieces.length === 0) {
      pieces.push({ ...message, parts: [] });
      room = PIECE_BYTES;
    }
    pieces.at(-1)?.parts.push(part);
    room -= bytes;
  }
  return pieces;
}

/** Adds the next piece, or whole message, to `messages`. */
export function addPiece(messages: Message[], piece: Message): void {
  if (messages.at(-1)?.index !== piece.index) messages.push({ ...piece, parts: [] });
  const parts = messages.at(-1)?.parts ?? [];
  for (const part of piece.parts) {
    const before = part.continues ? parts.pop() : undefined;
    parts.push(before ? withBulk(before, bulkOf(before) + bulkOf(part)) : part);
  }
}

function fragmentsOf(part: Part): Part[] {
  const bulk = bulkOf(part);
  if (bulk.length <= FRAGMENT_CHARS) return [part];
  const fragments: Part[] = [];
  for (let start = 0; start < bulk.length; ) {
    const splitsPair = (bulk.charCodeAt(start + FRAGMENT_CHARS - 1) & 0xfc00) === 0xd800;
    const end = start + FRAGMENT_CHARS - Number(splitsPair);
    fragments.push({ ...withBulk(part, bulk.slice(start, end)), ...(start > 0 && { continues: true }) });
    start = end;
  }
  return fragments;
}

/** The one string of a part that has no small bound. */
function bulkOf({ kind }: Part): string {
  if (kind.case === 'toolCall') return kind.value.inputJson;
  if (kind.case === 'toolResult') return kind.value.outcome.case === 'outputJson' ? kind.value.outcome.value : '';
  return typeof kind.value === 'string' ? kind.value : '';
}

function withBulk(part: Part, value: string): Part {
  const { kind } = part;
  switch (kind.case) {
    case 'toolCall':
      return { ...part, kind: { ...kind, value: { ...kind.value, inputJson: value } } };
    case 'toolResult':
      return { ...part, kind: { ...kind, value: { ...kind.value, outcome: { case: 'outputJson', value } } } };
    case 'text':
    case 'reasoning':
    case 'hosted':
      return { ...part, kind: { ...kind, value } };
    default:
      return part;
  }
}
