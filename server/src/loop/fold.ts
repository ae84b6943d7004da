import { equals } from '@bufbuild/protobuf';
import type { Entry, Pin, RunRequest } from '#log';
import { AttemptOutcome, type Message, Role, ToolSetSchema } from '#proto';
import { clip } from '../clip.js';
import { foldRun } from './fold-run.js';
import { addMessage, forgetProviderState, historyOf, portable } from './history.js';
import { textOf } from './messages.js';
import { policyOf } from './policy.js';
import type { LogRecord } from './records.js';
import { emptySession, present, type RunState, type SessionState } from './state.js';
import { noUsage, totalTokens } from './usage.js';

/** Live commits and recovery both build their state here, so the two cannot differ. */
export function foldEntry(state: SessionState, entry: Entry): SessionState {
  const folded = entry.records.reduce((next, record) => fold(next, record, entry.atMs), state);
  return { ...folded, head: state.head + 1, epoch: entry.epoch };
}

/** Applies one record of entry `state.head + 1`. */
export function fold(before: SessionState, record: LogRecord, atMs: number): SessionState {
  const state = record.message ? foldMessage(before, record, record.message) : before;
  const { kind, turn } = record;
  const seq = state.head + 1;
  switch (kind.case) {
    case undefined:
      return state;
    case 'pinned':
      return repin(state, kind.value);
    case 'checkpoint': {
      const { pin, history, turns, messages, acceptedThrough, setAsides } = kind.value;
      const position = { head: state.head, epoch: state.epoch, base: seq };
      return {
        ...emptySession,
        ...position,
        pin,
        history: historyOf(history),
        turns,
        messages,
        acceptedThrough,
        setAsides,
      };
    }
    case 'forked':
      return { ...state, turns: turn, queue: [] };
    case 'turnImported':
      return { ...state, turns: turn };
    case 'runQueued':
      return { ...state, turns: turn, queue: [...state.queue, { turn, firstSeq: seq, run: kind.value }] };
    case 'runStarted': {
      const run = newRun(state, record, kind.value);
      return { ...state, run, turns: Math.max(state.turns, turn), queue: without(state.queue, turn) };
    }
    case 'runFinished':
      return state.run?.turn === turn ? { ...state, run: undefined } : { ...state, queue: without(state.queue, turn) };
    case 'abortRequested':
      if (state.run?.turn !== turn) return state;
      break;
    case 'executorAttached':
      if (state.run?.turn !== turn) return attachToQueued(state, turn, kind.value.executorId);
  }
  return { ...state, run: foldRun(present(state.run, 'run'), record, atMs) };
}

function foldMessage(state: SessionState, { kind }: LogRecord, message: Message): SessionState {
  // An imported message may come from any provider.
  const history = addMessage(state.history, kind.case ? message : portable(message));
  const next = { ...state, history, messages: message.index };
  const weight = history?.weight ?? 0;
  if (message.replaces) {
    const shed = state.shed + Math.max(0, (state.history?.weight ?? 0) - weight);
    return { ...next, shed, measured: undefined, setAsides: state.setAsides + (kind.case ? 0 : 1) };
  }
  if (!kind.case && message.role === Role.ASSISTANT) return { ...next, acceptedThrough: state.messages, setAsides: 0 };
  const ended = kind.case === 'attemptEnded' || kind.case === 'lookupEnded' ? kind.value : undefined;
  if (message.role !== Role.ASSISTANT || ended?.outcome !== AttemptOutcome.SUCCEEDED) return next;
  const tokens = ended.usage ? Number(totalTokens(ended.usage)) : 0;
  return { ...next, acceptedThrough: state.messages, setAsides: 0, measured: { tokens, weight } };
}

function repin(state: SessionState, pin: Pin): SessionState {
  if (state.pin && samePrefix(state.pin, pin)) return { ...state, pin };
  return { ...state, pin, history: forgetProviderState(state.history), measured: undefined };
}

/** Whether requests under both pins go to one model and begin alike. */
function samePrefix({ model: m, settings: a }: Pin, { model: n, settings: b }: Pin): boolean {
  return (
    m?.adapter === n?.adapter &&
    m?.name === n?.name &&
    a?.model === b?.model &&
    a?.systemPrompt === b?.systemPrompt &&
    a?.outputSchemaJson === b?.outputSchemaJson &&
    (a?.tools && b?.tools ? equals(ToolSetSchema, a.tools, b.tools) : a?.tools === b?.tools)
  );
}

export const titleOf = (input: Message['parts']): string => clip(textOf(input), 200);

function newRun(state: SessionState, { turn, message }: LogRecord, request: RunRequest): RunState {
  return {
    turn,
    firstSeq: state.queue.find((queued) => queued.turn === turn)?.firstSeq ?? state.head + 1,
    request,
    policy: policyOf(present(state.pin, 'pin'), request.overrides),
    title: titleOf(message?.parts ?? []),
    executorId: request.executorId,
    usage: noUsage,
    steps: 0,
    step: undefined,
    aborting: false,
    parked: undefined,
    failedSteps: 0,
    denied: false,
    repairs: 0,
    takeovers: 0,
    compactionAbandoned: false,
  };
}

const without = (queue: SessionState['queue'], turn: number): SessionState['queue'] =>
  queue.filter((queued) => queued.turn !== turn);

function attachToQueued(state: SessionState, turn: number, executorId: string): SessionState {
  const queue = state.queue.map((queued) => {
    if (queued.turn !== turn) return queued;
    return { ...queued, run: { ...queued.run, request: { ...present(queued.run.request, 'request'), executorId } } };
  });
  return { ...state, queue };
}
