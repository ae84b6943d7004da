/** Histories that come from outside. They join the log as messages only, so they start and approve nothing. */
import type { Pin } from '#log';
import { type Attachment, type Message, type MessageRange, type Part, Role, type ToolCall } from '#proto';
import { quote, Refusal } from '../errors.js';
import { addMessage, firstIndex, type History, messagesOf } from './history.js';
import { checkpoint, pinAgent } from './inputs.js';
import { jsonProblem } from './json.js';
import { TOOL_NAME } from './policy.js';
import { type LogRecord, record } from './records.js';
import { isPortableId, MAX_INPUT_DEPTH } from './reply.js';
import type { SessionState } from './state.js';

/** The most that a run's id can name. */
const MAX_TURN = 999_999_999;

const partsByRole: Partial<Record<Role, readonly Part['kind']['case'][]>> = {
  [Role.USER]: ['text', 'attachment'],
  [Role.ASSISTANT]: ['text', 'reasoning', 'toolCall', 'hosted'],
  [Role.TOOL]: ['toolResult'],
  [Role.NOTE]: ['text'],
};

export const invalidHistory = ({ index }: Message, problem: string): Refusal =>
  new Refusal('invalid_history', `Message ${index} ${problem}`);

function need(message: Message, condition: unknown, problem: string): asserts condition {
  if (!condition) throw invalidHistory(message, problem);
}

/** Groups messages by turn, and checks their numbering. */
export function turnsOf(messages: readonly Message[]): Message[][] {
  const turns: Message[][] = [];
  let previous: Message | undefined;
  for (const message of messages) {
    const { index, turn } = message;
    need(message, previous ? index === previous.index + 1 : index > 0, 'is out of order: indexes count up from 1');
    need(message, turn >= (previous?.turn ?? 1) && turn <= MAX_TURN, `has the turn ${turn}, which is out of order`);
    if (turn === previous?.turn) turns.at(-1)?.push(message);
    else turns.push([message]);
    previous = message;
  }
  return turns;
}

/** Throws `invalid_history` unless a provider would take the history with these turns added. */
export function checkTurns(before: History | undefined, turns: readonly (readonly Message[])[]): void {
  const ids = new Set(messagesOf(before).flatMap((message) => callsIn(message).flatMap(idsOf)));
  let history = before;
  for (const turn of turns) {
    const open = new Map<string, ToolCall>();
    for (const message of turn) {
      const { role, replaces } = message;
      need(message, message !== turn[0] || role === Role.USER, 'begins a turn, but is not a user message');
      checkParts(message);
      if (role === Role.TOOL) answerCall(message, open);
      else need(message, open.size === 0, 'comes before every tool call has its result');
      for (const call of callsIn(message)) open.set(checkCall(message, call, ids), call);
      if (replaces) checkRange(message, replaces, history);
      need(message, message !== turn.at(-1) || open.size === 0, 'ends a turn in which a tool call has no result');
      history = addMessage(history, message);
    }
  }
}

/** One entry's records: a turn that `checkTurns` passed, or with none, only the pin. */
export function importTurn(state: SessionState, pin: Pin, messages: readonly Message[]): LogRecord[] {
  const turn = messages[0]?.turn;
  if (!turn) return pinAgent(state, pin);
  return [
    ...checkpoint(state),
    ...pinAgent(state, pin),
    ...messages.map((message) => record(turn, undefined, message)),
    record(turn, { case: 'turnImported', value: {} }),
  ];
}

const callsIn = ({ parts }: Message): ToolCall[] =>
  parts.flatMap(({ kind }) => (kind.case === 'toolCall' ? [kind.value] : []));

const idsOf = ({ id, providerId }: ToolCall): string[] => [id, providerId];

function checkParts(message: Message): void {
  const { role, parts } = message;
  const allowed = partsByRole[role];
  need(message, allowed, 'has no known role');
  need(message, parts.length > 0, 'has no parts');
  for (const { kind, continues } of parts) {
    need(message, allowed.includes(kind.case), `has a ${kind.case ?? 'blank'} part, which its role does not allow`);
    need(message, !continues, 'has a part that continues nothing');
    if (kind.case === 'text' && role !== Role.ASSISTANT) need(message, /\S/.test(kind.value), 'has blank text');
    if (kind.case === 'attachment') checkAttachment(message, kind.value);
    if (kind.case === 'toolResult')
      for (const attachment of kind.value.attachments) checkAttachment(message, attachment);
  }
}

function checkAttachment(message: Message, { source }: Attachment): void {
  need(message, source.case === 'ref', 'has an attachment without a ref');
}

function checkCall(message: Message, { id, tool, inputJson }: ToolCall, ids: Set<string>): string {
  // The server's own ids hold their message's index, so this keeps clear of those it has yet to give.
  const usable = isPortableId(id) || (TOOL_NAME.test(id) && id.startsWith(`call_${message.index}_`));
  need(message, usable && !ids.has(id), `has the tool call id ${quote(id)}, which is malformed or taken`);
  ids.add(id);
  need(message, TOOL_NAME.test(tool), `calls a tool with the invalid name ${quote(tool)}`);
  const isObject = inputJson.trimStart().startsWith('{') && !jsonProblem(inputJson, MAX_INPUT_DEPTH);
  need(message, isObject, 'has a tool call whose input is not a JSON object');
  return id;
}

function answerCall(message: Message, open: Map<string, ToolCall>): void {
  const kind = message.parts[0]?.kind;
  need(message, message.parts.length === 1 && kind?.case === 'toolResult', 'must hold exactly one tool result');
  const { callId, tool, outcome } = kind.value;
  need(message, open.get(callId)?.tool === tool, `answers ${quote(callId)}, which is no open call of that tool`);
  open.delete(callId);
  const valid = outcome.case === 'outputJson' ? !jsonProblem(outcome.value, Infinity) : outcome.case === 'error';
  need(message, valid, 'has a tool result with neither JSON output nor an error');
}

function checkRange(message: Message, { first, last }: MessageRange, history: History | undefined): void {
  need(message, message.role === Role.NOTE, 'replaces a range, but is not a note');
  need(message, first >= 1 && first <= last && last < message.index, 'replaces a range that does not come before it');
  const messages = messagesOf(history);
  const cuts = [first, last + 1].map((index) => messages.find((other) => firstIndex(other) >= index));
  need(message, !cuts.some((next) => next?.role === Role.TOOL), 'replaces a range that parts a call from its result');
}
