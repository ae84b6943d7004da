import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { type Entry, type Record as LogRecord, RecordSchema } from '#log';
import {
  type Attachment,
  type Message,
  Role,
  type StopReason,
  type ToolCall,
  type ToolResult,
  ToolResultSchema,
} from '#proto';
import { clip } from '../clip.js';
import { newMessage, partOf, refsIn } from './messages.js';
import type { RunState } from './state.js';

export type { LogRecord };

type Kind = MessageInitShape<typeof RecordSchema>['kind'];

export const record = (turn: number, kind: Kind, message?: Message): LogRecord =>
  create(RecordSchema, { turn, kind, message });

export const messagesIn = ({ records }: Entry): Message[] => records.flatMap(({ message }) => message ?? []);

/** The hashes of the artifacts that an entry's messages name, and of those that its queued runs do. */
export function artifactsOf(records: readonly LogRecord[]): { artifacts: string[]; queuedArtifacts: string[] } {
  const artifacts: string[] = [];
  const queuedArtifacts: string[] = [];
  for (const { kind, message } of records) {
    if (message) for (const { sha256 } of refsIn(message.parts)) artifacts.push(sha256);
    if (kind.case === 'runQueued') for (const { sha256 } of refsIn(kind.value.input)) queuedArtifacts.push(sha256);
  }
  return { artifacts, queuedArtifacts };
}

export interface ToolOutcome {
  readonly outcome: ToolResult['outcome'];
  readonly attachments?: Attachment[];
  readonly fullOutput?: ToolResult['fullOutput'];
}

const MAX_FAILURE_CHARS = 16 * 1024;

export function toolFailure(code: string, message: string): ToolOutcome {
  const text = clip(message, MAX_FAILURE_CHARS).toWellFormed();
  return { outcome: { case: 'error', value: { $typeName: 'fenceline.v1.ToolFailure', code, message: text } } };
}

export function toolFinished(turn: number, call: ToolCall, outcome: ToolOutcome): LogRecord {
  const value = create(ToolResultSchema, { callId: call.id, tool: call.tool, providerId: call.providerId, ...outcome });
  return record(
    turn,
    { case: 'toolFinished', value: {} },
    newMessage(Role.TOOL, [partOf({ case: 'toolResult', value })]),
  );
}

export function toolResultOf({ message }: LogRecord): ToolResult | undefined {
  const kind = message?.parts[0]?.kind;
  return kind?.case === 'toolResult' ? kind.value : undefined;
}

export const stepStarted = (run: RunState): LogRecord =>
  record(run.turn, {
    case: 'stepStarted',
    value: run.step ? { step: run.steps, attempt: run.step.starts + 1 } : { step: run.steps + 1, attempt: 1 },
  });

export const stepEnded = (run: RunState): LogRecord =>
  record(run.turn, { case: 'stepEnded', value: { step: run.steps } });

const closeStep = (run: RunState): LogRecord[] => (run.step ? [stepEnded(run)] : []);

export function runDone(run: RunState, stopReason: StopReason): LogRecord[] {
  const outcome = { case: 'done', value: { usage: run.usage, stopReason } } as const;
  return [...closeStep(run), record(run.turn, { case: 'runFinished', value: { outcome } })];
}

const MAX_PARTIAL_CHARS = 256 * 1024;

export function runFailed(run: RunState, code: string, message: string): LogRecord[] {
  const partialText = clip(run.step?.reply?.text ?? '', MAX_PARTIAL_CHARS);
  const outcome = { case: 'error', value: { code, message, usage: run.usage, partialText } } as const;
  return [...closeStep(run), record(run.turn, { case: 'runFinished', value: { outcome } })];
}
