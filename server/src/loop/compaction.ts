import { create } from '@bufbuild/protobuf';
import type { Pin } from '#log';
import {
  type Message,
  type MessageRange,
  MessageRangeSchema,
  type Part,
  type Prompt,
  PromptSchema,
  Role,
} from '#proto';
import { clip } from '../clip.js';
import { CHARS_PER_TOKEN, firstIndex, lastIndex, messagesOf, weightOf } from './history.js';
import { newMessage, note, partOf } from './messages.js';
import { present, type SessionState } from './state.js';

/** Shares of the model's window. */
const COMPACT_AT = 0.8;
const KEEP = 0.2;
const TRANSCRIPT = 0.7;
const SUMMARY = 0.15;

const INSTRUCTIONS =
  'Summarise the conversation below, so that an assistant can carry on from your summary alone. Keep the goals, ' +
  'decisions, names, numbers and open tasks, and say which actions were already taken. Reply with the summary only.';

export function nearlyFull(state: SessionState): boolean {
  const { pin, history, measured } = state;
  const window = pin?.model?.maxInputTokens;
  if (!window || !history) return false;
  // A count far below the estimate is a server that reports none, or that truncates silently.
  const trusted = measured && measured.tokens > measured.weight / 4;
  const tokens = trusted ? measured.tokens + history.weight - measured.weight : headerWeight(pin) + history.weight;
  return tokens > window * COMPACT_AT;
}

/** The oldest messages whose transcript fits in one request, or nothing if a summary cannot help. */
export function rangeToSummarize(state: SessionState): MessageRange | undefined {
  const messages = messagesOf(state.history);
  const window = workingWindow(state);
  const total = state.history?.weight ?? 0;
  let end = 0;
  let weight = 0;
  for (const [i, message] of messages.entries()) {
    // A cut never parts a call from its result, and covers more than the last summary.
    if (message.role !== Role.TOOL && i > (messages[0]?.replaces ? 1 : 0)) {
      if (end > 0 && weight > window * TRANSCRIPT) break;
      end = i;
      if (total - weight <= window * KEEP) break;
    }
    weight += weightOf(message);
  }
  const [first, last] = [messages[0], messages[end - 1]];
  return first && last && create(MessageRangeSchema, { first: firstIndex(first), last: lastIndex(last) });
}

/** Plain text without tools or attachments, so that any provider takes it. */
export function summaryPrompt(state: SessionState, range: MessageRange): Prompt {
  const lines = messagesOf(state.history)
    .filter((message) => firstIndex(message) <= range.last)
    .flatMap(({ role, parts }) => parts.flatMap((part) => transcribe(role, part)));
  const text = shorten(lines, workingWindow(state) * TRANSCRIPT * CHARS_PER_TOKEN).join('\n\n');
  const messages = [
    newMessage(Role.USER, [partOf({ case: 'text', value: `<conversation>\n${text}\n</conversation>` })]),
  ];
  return create(PromptSchema, { systemPrompt: INSTRUCTIONS, summary: true, messages });
}

export function summaryMessage(state: SessionState, replaces: MessageRange, text: string): Message {
  const maxChars = Math.max(400, Math.floor(workingWindow(state) * SUMMARY * CHARS_PER_TOKEN));
  return { ...note(`A summary of the conversation so far:\n${clip(text, maxChars)}`), replaces };
}

/** After a refusal the real window is below the history's size, whatever the model's info says. */
function workingWindow({ pin, history, run }: SessionState): number {
  const { mustCompact, summaryOverflows } = present(run?.step, 'step');
  const stated = pin?.model?.maxInputTokens || Number.POSITIVE_INFINITY;
  return (mustCompact ? Math.min(stated, history?.weight ?? 0) : stated) / 2 ** summaryOverflows;
}

function headerWeight({ settings }: Pin): number {
  let chars = settings?.systemPrompt?.length ?? 0;
  for (const tool of settings?.tools?.tools ?? []) chars += tool.description.length + tool.inputSchemaJson.length;
  return chars / CHARS_PER_TOKEN;
}

function transcribe(role: Role, { kind }: Part): string[] {
  switch (kind.case) {
    case 'text':
      return [`${Role[role]}: ${kind.value}`];
    case 'attachment':
      return [`${Role[role]} attached a file. ${kind.value.name}`];
    case 'toolCall':
      return [`CALL ${kind.value.tool}: ${kind.value.inputJson}`];
    case 'toolResult': {
      const { tool, outcome } = kind.value;
      return [
        outcome.case === 'error' ? `FAILED ${tool}: ${outcome.value.message}` : `RESULT ${tool}: ${outcome.value}`,
      ];
    }
    default:
      return [];
  }
}

/** Cuts the longest lines down to one length, so that the total is within `maxChars`. */
function shorten(lines: readonly string[], maxChars: number): string[] {
  const lengths = lines.map((line) => line.length).sort((a, b) => a - b);
  let room = maxChars;
  for (const [i, length] of lengths.entries()) {
    const share = Math.floor(room / (lengths.length - i));
    if (length > share) return lines.map((line) => (line.length > share ? `${clip(line, share)}…` : line));
    room -= length;
  }
  return [...lines];
}
