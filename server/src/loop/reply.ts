import { FinishReason, type Message, type Part, Role, type ToolCall } from '#proto';
import { clip } from '../clip.js';
import { jsonProblem } from './json.js';
import { newMessage, partOf } from './messages.js';
import { TOOL_NAME } from './policy.js';
import { type LogRecord, type ToolOutcome, toolFailure, toolFinished } from './records.js';
import { present, type SessionState } from './state.js';

export interface AcceptedReply {
  /** What joins the history. */
  readonly message?: Message;
  /** What was streamed, if the history gets less. */
  readonly shown: Part[];
  /** The errors of calls too malformed to keep as they came. */
  readonly refusedCalls: LogRecord[];
}

/** A call travels in one frame, and frames stay under gRPC's 4 MiB. */
const MAX_INPUT_CHARS = 1024 * 1024;
export const MAX_INPUT_DEPTH = 128;

/** Turns a model's reply into a message that every provider will take back. */
export function acceptReply(
  state: SessionState,
  replied: readonly Part[],
  finishReason: FinishReason,
  usedIds: ReadonlySet<string>,
): AcceptedReply {
  const parts = replied.map(wellFormed);
  if (finishReason === FinishReason.TRUNCATED || finishReason === FinishReason.REFUSED) {
    const shown = parts.flatMap(({ kind }) =>
      kind.case === 'text' || kind.case === 'reasoning' ? [partOf(kind)] : [],
    );
    const text = finishReason === FinishReason.REFUSED ? [] : shown.filter(({ kind }) => kind.case === 'text');
    return { message: assistant(text), shown: text.length < shown.length ? shown : [], refusedCalls: [] };
  }
  const { turn } = present(state.run, 'run');
  const refusedCalls: LogRecord[] = [];
  const taken = new Set<string>();
  const accepted = parts.map((part, position): Part => {
    if (part.kind.case !== 'toolCall') return part;
    const raw = part.kind.value;
    const reusable = isPortableId(raw.providerId) && !usedIds.has(raw.providerId) && !taken.has(raw.providerId);
    taken.add(raw.providerId);
    const id = `call_${state.messages + 1}_${position}`;
    const inputJson = raw.inputJson.trim().toWellFormed() || '{}';
    let call: ToolCall = { ...raw, id, inputJson, providerId: reusable ? raw.providerId : '' };
    const defect = defectOf(call);
    if (defect) {
      call = { ...call, inputJson: '{}', tool: TOOL_NAME.test(call.tool) ? call.tool : 'unnamed' };
      refusedCalls.push(toolFinished(turn, call, defect));
    }
    // An opaque block would replay the call as it came.
    return { ...part, kind: { case: 'toolCall', value: call }, opaque: defect ? undefined : part.opaque };
  });
  return { message: assistant(accepted), shown: [], refusedCalls };
}

const assistant = (parts: Part[]): Message | undefined =>
  parts.length > 0 ? newMessage(Role.ASSISTANT, parts) : undefined;

/** The server's own form of id is excluded, so that the two kinds never collide. */
export const isPortableId = (id: string): boolean => TOOL_NAME.test(id) && !/^call_\d+_\d+$/.test(id);

/** Storage would replace a lone surrogate, so do it now and live state equals reloaded state. */
function wellFormed(part: Part): Part {
  const { kind } = part;
  if ((kind.case !== 'text' && kind.case !== 'reasoning') || kind.value.isWellFormed()) return part;
  return { ...part, kind: { case: kind.case, value: kind.value.toWellFormed() } };
}

function defectOf({ tool, inputJson }: ToolCall): ToolOutcome | undefined {
  if (!TOOL_NAME.test(tool)) return toolFailure('unknown_tool', `There is no tool named "${clip(tool, 100)}"`);
  const problem =
    inputJson.length > MAX_INPUT_CHARS
      ? `it is longer than ${MAX_INPUT_CHARS} characters`
      : (jsonProblem(inputJson, MAX_INPUT_DEPTH) ??
        (inputJson.startsWith('{') ? undefined : 'it is not a JSON object'));
  return problem
    ? toolFailure('invalid_input', `Invalid input: ${problem}. It was: ${clip(inputJson, 500)}`)
    : undefined;
}
