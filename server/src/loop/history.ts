import { type Attachment, type Message, type Part, Role } from '#proto';

/**
 * The messages that the next model request holds, newest first. It is a shared linked list, so a
 * step extends it in constant time and an uncommitted draft never disturbs the committed state.
 */
export interface History {
  readonly message: Message;
  readonly previous: History | undefined;
  /** Estimated tokens of this message and all before it. */
  readonly weight: number;
  /** Some tool output was cut short, so the model is offered a tool to read on. */
  readonly hasExcerpt: boolean;
}

export function addMessage(history: History | undefined, message: Message): History | undefined {
  if (message.replaces) return replaceRange(history, message, message.replaces.first, message.replaces.last);
  const toolsChange = isExcerpt(message) && !history?.hasExcerpt;
  const abandonsHostedTool = message.role === Role.USER && awaitsHostedTool(history);
  const kept = toolsChange || abandonsHostedTool ? forgetProviderState(history) : history;
  return link(kept, outlivesProviderId(kept, message) ? portable(message) : message);
}

/** A result copies its call's provider id, which the history may have dropped while the tool ran. */
function outlivesProviderId(history: History | undefined, { parts }: Message): boolean {
  const result = parts[0]?.kind;
  if (result?.case !== 'toolResult' || !result.value.providerId) return false;
  const isItsCall = ({ kind }: Part): boolean =>
    kind.case === 'toolCall' && kind.value.providerId === result.value.providerId;
  return !beforeResults(history)?.message.parts.some(isItsCall);
}

function beforeResults(history: History | undefined): History | undefined {
  let node = history;
  while (node?.message.role === Role.TOOL) node = node.previous;
  return node;
}

/** Oldest first, back to but excluding `since`. */
export function messagesOf(history: History | undefined, since?: History): Message[] {
  const messages: Message[] = [];
  for (let node = history; node && node !== since; node = node.previous) messages.push(node.message);
  return messages.reverse();
}

export const historyOf = (messages: readonly Message[]): History | undefined =>
  messages.reduce<History | undefined>(link, undefined);

/** A summary or note sits where its range was. */
export const firstIndex = (message: Message): number => message.replaces?.first ?? message.index;
export const lastIndex = (message: Message): number => message.replaces?.last ?? message.index;

/** Providers sign reasoning against everything before it, so any edit to the past must drop it. */
export const forgetProviderState = (history: History | undefined): History | undefined =>
  historyOf(messagesOf(history).map(portable));

/** The message without anything that only one provider can read. */
export function portable(message: Message): Message {
  if (message.role !== Role.ASSISTANT && message.role !== Role.TOOL) return message;
  return { ...message, parts: message.parts.flatMap(portablePart) };
}

function portablePart({ kind, $typeName }: Part): Part[] {
  switch (kind.case) {
    case 'reasoning':
    case 'hosted':
      return [];
    case 'toolCall':
      return [{ $typeName, kind: { case: 'toolCall', value: { ...kind.value, providerId: '' } } }];
    case 'toolResult':
      return [{ $typeName, kind: { case: 'toolResult', value: { ...kind.value, providerId: '' } } }];
    default:
      return [{ $typeName, kind }];
  }
}

/** The message with a line of text in place of each attachment that `keep` turns down. */
export function withholdAttachments(message: Message, keep: (mediaType: string) => boolean): Message {
  const kept = ({ source }: Attachment): boolean => source.case === 'ref' && keep(source.value.mediaType);
  const withhold = (part: Part): Part => {
    const { kind } = part;
    if (kind.case === 'attachment' && !kept(kind.value)) {
      return { ...part, kind: { case: 'text', value: `[An attachment is left out here. ${kind.value.name}]` } };
    }
    if (kind.case !== 'toolResult' || kind.value.attachments.every(kept)) return part;
    const { outcome, attachments } = kind.value;
    const noted: typeof outcome =
      outcome.case === 'outputJson'
        ? { case: 'outputJson', value: `{"output":${outcome.value},"note":"An attachment is left out here."}` }
        : outcome;
    const value = { ...kind.value, outcome: noted, attachments: attachments.filter(kept) };
    return { ...part, kind: { case: 'toolResult', value } };
  };
  const parts = message.parts.map(withhold);
  return parts.every((part, i) => part === message.parts[i]) ? message : { ...message, parts };
}

/** Three characters a token overestimates English and suits JSON; reported usage corrects it. */
export const CHARS_PER_TOKEN = 3;
const TOKENS_PER_PART = 8;
const TOKENS_PER_ATTACHMENT = 1600;

export const weightOf = (message: Message): number => message.parts.reduce((sum, part) => sum + partWeight(part), 0);

function partWeight({ kind }: Part): number {
  const text = (chars: number): number => TOKENS_PER_PART + Math.ceil(chars / CHARS_PER_TOKEN);
  switch (kind.case) {
    case 'attachment':
      return TOKENS_PER_ATTACHMENT;
    case 'toolCall':
      return text(kind.value.inputJson.length);
    case 'toolResult': {
      const { outcome, attachments } = kind.value;
      const chars = outcome.case === 'error' ? outcome.value.message.length : (outcome.value?.length ?? 0);
      return text(chars) + attachments.length * TOKENS_PER_ATTACHMENT;
    }
    default:
      return text(kind.value?.length ?? 0);
  }
}

function link(previous: History | undefined, message: Message): History {
  const weight = (previous?.weight ?? 0) + weightOf(message);
  return { message, previous, weight, hasExcerpt: previous?.hasExcerpt || isExcerpt(message) };
}

function replaceRange(history: History | undefined, note: Message, first: number, last: number): History | undefined {
  const messages = messagesOf(history)
    .map(portable)
    .map((message) => (note.withholdsAttachments ? withholdAttachments(message, () => false) : message));
  const before = messages.filter((message) => firstIndex(message) < first);
  const after = messages.filter((message) => firstIndex(message) > last);
  return historyOf([...before, note, ...after]);
}

const isExcerpt = ({ parts }: Message): boolean =>
  parts.some(({ kind }) => kind.case === 'toolResult' && kind.value.fullOutput !== undefined);

/** A provider refuses new user text while one of its own tools may be unresolved. */
function awaitsHostedTool(history: History | undefined): boolean {
  const node = beforeResults(history);
  const parts = node?.message.parts ?? [];
  return node === history ? parts.at(-1)?.kind.case === 'hosted' : parts.some(({ kind }) => kind.case === 'hosted');
}
