import { decodeAttachment, type StoredAttachment } from './attachments.js';
import type { Connection } from './connection/connection.js';
import {
  decodeToolCall,
  decodeToolError,
  decodeToolResult,
  type ToolCall,
  type ToolError,
  type ToolResult,
} from './events.js';
import type * as wire from './gen/fenceline/v1/content_pb.js';
import { addPiece } from './pieces.js';

export type Part =
  | { type: 'text'; text: string }
  | { type: 'thinking'; text: string }
  | ({ type: 'attachment' } & StoredAttachment)
  | ToolCall
  | ToolResult
  | ToolError;

// In the order of the protocol's enum, which starts at 1.
const roles = ['user', 'assistant', 'tool', 'note'] as const;

export interface Message {
  /** A `note` is text that the server wrote for the model, such as a summary. */
  role: (typeof roles)[number];
  /** The text parts, joined. */
  text: string;
  parts: Part[];
}

export interface SessionMessage extends Message {
  /** Both count from 1. */
  index: number;
  turn: number;
}

export function message(role: Message['role'], parts: Part[]): Message {
  let text = '';
  for (const part of parts) if (part.type === 'text') text += part.text;
  return { role, text, parts };
}

/** Reads one turn's messages, or all of them for turn 0. */
export async function listMessages(connection: Connection, sessionId: string, turn: number): Promise<SessionMessage[]> {
  const messages: wire.Message[] = [];
  let pageToken = '';
  do {
    const request = { sessionId, turn, pageToken, pageSize: 500 };
    const page = await connection.call(({ sessions }, options) => sessions.listMessages(request, options));
    for (const piece of page.messages) addPiece(messages, piece);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return messages.map(({ role, parts, index, turn }) => ({
    ...message(roles[role - 1] ?? 'note', parts.flatMap(decodePart)),
    index,
    turn,
  }));
}

/** Leaves out what only a provider can read. */
function decodePart({ kind }: wire.Part): Part | [] {
  switch (kind.case) {
    case 'text':
      return { type: 'text', text: kind.value };
    case 'reasoning':
      return kind.value ? { type: 'thinking', text: kind.value } : [];
    case 'attachment':
      return { type: 'attachment', ...decodeAttachment(kind.value) };
    case 'toolCall':
      return decodeToolCall(kind.value);
    case 'toolResult': {
      const { callId, tool, outcome } = kind.value;
      return outcome.case === 'outputJson'
        ? decodeToolResult(callId, outcome.value, kind.value)
        : decodeToolError(callId, tool, outcome.value);
    }
    default:
      return [];
  }
}
