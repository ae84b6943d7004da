import type { AgentEvent, Part } from '#proto';
import { type LogRecord, toolResultOf } from './records.js';
import { present } from './state.js';

export type EventKind = AgentEvent['kind'];

/** The parts whose text a record replays as deltas, ahead of its events. */
export function shownBy({ kind, message }: LogRecord): readonly Part[] {
  if (kind.case !== 'attemptEnded' && kind.case !== 'lookupEnded') return [];
  if (kind.value.shown.length > 0) return kind.value.shown;
  return message && !message.replaces ? message.parts : [];
}

/** A record's events, deltas aside. */
export function eventsOf(record: LogRecord): EventKind[] {
  const { kind } = record;
  switch (kind.case) {
    case 'stepStarted':
      return [{ case: 'stepStart', value: { ...kind.value, $typeName: 'fenceline.v1.StepStart' } }];
    case 'attemptEnded':
    case 'lookupEnded':
      return (record.message?.parts ?? []).flatMap(toolCallEvent);
    case 'permissionRequested':
      return [{ case: 'permissionRequest', value: kind.value }];
    case 'toolFinished':
      return [toolOutcomeEvent(record)];
    case 'stepEnded':
      return [{ case: 'stepEnd', value: kind.value }];
    case 'runFinished':
      return [kind.value.outcome];
    default:
      return [];
  }
}

function toolCallEvent({ kind }: Part): EventKind[] {
  if (kind.case !== 'toolCall') return [];
  const { id, tool, inputJson } = kind.value;
  return [{ case: 'toolCall', value: { $typeName: 'fenceline.v1.ToolCallEvent', id, tool, inputJson } }];
}

function toolOutcomeEvent(record: LogRecord): EventKind {
  const { callId: id, tool, outcome, attachments, fullOutput } = present(toolResultOf(record), 'tool result');
  if (outcome.case === 'error') {
    return { case: 'toolError', value: { $typeName: 'fenceline.v1.ToolErrorEvent', id, tool, error: outcome.value } };
  }
  const outputJson = outcome.value ?? 'null';
  return {
    case: 'toolResult',
    value: { $typeName: 'fenceline.v1.ToolResultEvent', id, tool, outputJson, attachments, fullOutput },
  };
}
