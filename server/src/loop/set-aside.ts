import { create } from '@bufbuild/protobuf';
import { type Message, MessageRangeSchema, Role } from '#proto';
import { firstIndex, lastIndex, messagesOf } from './history.js';
import { note } from './messages.js';
import { type LogRecord, record } from './records.js';
import { present, type SessionState } from './state.js';

/**
 * Takes what a provider refused out of later requests, so that the session can go on. If that did
 * not help last time, or an artifact is at fault, the last reply and every attachment go too.
 */
export function setAside(state: SessionState, code: string): LogRecord[] {
  const thorough = state.setAsides > 0 || code.startsWith('artifact_');
  const unaccepted = messagesOf(state.history).filter((message) => firstIndex(message) > state.acceptedThrough);
  const suspects = !thorough && isPlainAnswer(unaccepted[0]) ? unaccepted.slice(1) : unaccepted;
  const [first, last] = [suspects[0], suspects.at(-1)];
  if (!first || !last) return [];
  const heading = `Part of the conversation is left out here, because the model could not take it (${code}).`;
  const message = {
    ...note([heading, ...suspects.flatMap(toolLines)].join('\n')),
    replaces: create(MessageRangeSchema, { first: firstIndex(first), last: lastIndex(last) }),
    withholdsAttachments: thorough,
  };
  return [record(present(state.run, 'run').turn, undefined, message)];
}

const isPlainAnswer = (message: Message | undefined): boolean =>
  message?.role === Role.ASSISTANT && message.parts.every(({ kind }) => kind.case !== 'toolCall');

const TOOL_LINE = '- The tool ';

/** The model must still know which effects happened, including those that an earlier note told of. */
function toolLines({ parts, replaces }: Message): string[] {
  return parts.flatMap(({ kind }) => {
    if (replaces && kind.case === 'text') return kind.value.split('\n').filter((line) => line.startsWith(TOOL_LINE));
    if (kind.case !== 'toolResult') return [];
    const { tool, outcome } = kind.value;
    return [
      `${TOOL_LINE}${tool} ${outcome.case === 'error' ? `ended with ${outcome.value.code}` : 'ran and succeeded'}.`,
    ];
  });
}
