import type { MessageInitShape } from '@bufbuild/protobuf';
import type { AttemptEndedSchema } from '#log';
import {
  AttemptOutcome,
  type Completion,
  FinishReason,
  type Message,
  type Part,
  type Rejection,
  RejectionReason,
  Role,
  type Usage,
} from '#proto';
import { clip } from '../clip.js';
import { summaryMessage } from './compaction.js';
import { newMessage, textOf } from './messages.js';
import { type LogRecord, record, stepStarted } from './records.js';
import { acceptReply } from './reply.js';
import { attemptOf, isRemote, present, type RunState, type SessionState } from './state.js';
import type { Surroundings } from './surroundings.js';

/** How a send or a lookup came out. */
export type ModelOutcome =
  | { readonly kind: 'reply'; readonly parts: Part[]; readonly done: Completion }
  | { readonly kind: 'rejected'; readonly rejection: Rejection }
  /** No whole reply arrived, and the request may have left. */
  | { readonly kind: 'lost'; readonly detail: string; readonly usage?: Usage }
  /** The request certainly did not leave. */
  | { readonly kind: 'not_sent'; readonly code: string; readonly detail: string; readonly retry?: boolean };

type Ended = MessageInitShape<typeof AttemptEndedSchema>;

const FIRST_BACKOFF_MS = 500;
const MAX_BACKOFF_MS = 30_000;
const MAX_RETRY_AFTER_MS = 3_600_000;
const MAX_DETAIL_CHARS = 2000;

/** Closes the open model call. `usedIds` are the provider's call ids that the history already has. */
export function endModelCall(
  state: SessionState,
  outcome: ModelOutcome,
  world: Surroundings,
  usedIds: ReadonlySet<string> = new Set(),
): LogRecord[] {
  const run = present(state.run, 'run');
  const { open, started } = present(attemptOf(state), 'attempt');
  const end = (ended: Ended, message?: Message): LogRecord => {
    const value = { ...ended, detail: clip(ended.detail ?? '', MAX_DETAIL_CHARS) } as Ended;
    return record(run.turn, { case: open?.kind === 'lookup' ? 'lookupEnded' : 'attemptEnded', value }, message);
  };
  switch (outcome.kind) {
    case 'reply': {
      const { finishReason, usage } = outcome.done;
      if (!started.summarizes) {
        const { message, shown, refusedCalls } = acceptReply(state, outcome.parts, finishReason, usedIds);
        return [end({ outcome: AttemptOutcome.SUCCEEDED, finishReason, usage, shown }, message), ...refusedCalls];
      }
      const text = textOf(outcome.parts).trim().toWellFormed();
      if (!text || finishReason === FinishReason.REFUSED) {
        return [end({ outcome: AttemptOutcome.FAILED, usage, code: 'refusal', detail: 'The model gave no summary' })];
      }
      const summary = summaryMessage(state, started.summarizes, text);
      return [end({ outcome: AttemptOutcome.SUCCEEDED, finishReason, usage }, summary)];
    }
    case 'rejected':
      return [end(rejected(run, outcome.rejection, world))];
    case 'lost':
      if (!neverFenced(state))
        return [end({ outcome: AttemptOutcome.UNKNOWN, usage: outcome.usage, detail: outcome.detail })];
      return endModelCall(state, { ...outcome, kind: 'not_sent', code: 'adapter_unavailable', retry: true }, world);
    case 'not_sent': {
      const { code, detail, retry } = outcome;
      const retryAtMs = retry ? retryTime(run, 0, world) : 0;
      return [
        end({
          outcome: AttemptOutcome.NOT_SENT,
          code,
          detail,
          retryAtMs,
          contentRefused: code.startsWith('artifact_'),
        }),
      ];
    }
  }
}

/** Closes a call whose owner is gone. A lost lookup is simply asked again. */
export function closeOrphan(state: SessionState, world: Surroundings): LogRecord[] {
  if (attemptOf(state)?.open?.kind === 'lookup') {
    const { turn } = present(state.run, 'run');
    return [record(turn, { case: 'lookupEnded', value: { outcome: AttemptOutcome.UNSPECIFIED } })];
  }
  return endModelCall(state, { kind: 'lost', detail: 'The node that sent the request was lost' }, world);
}

/** Ends a stopping run's model call, keeping what it showed. Returns nothing once that is done. */
export function interruptModel(state: SessionState, run: RunState, world: Surroundings): LogRecord[] | undefined {
  const attempt = run.step?.attempt;
  if (!attempt?.open) {
    const lostDeltas = attempt?.ended?.outcome === AttemptOutcome.UNKNOWN && !run.step?.fresh;
    return lostDeltas ? [stepStarted(run)] : undefined;
  }
  if (attempt.open.orphaned) return closeOrphan(state, world);
  const { shown, usage, sent } = world.interrupt();
  if (attempt.open.kind === 'lookup') return closeOrphan(state, world);
  const left = isRemote(attempt.open) ? attempt.open.fenced : sent;
  const text = shown.filter(({ kind }) => kind.case === 'text');
  const value = {
    outcome: left ? AttemptOutcome.ABORTED : AttemptOutcome.NOT_SENT,
    code: 'aborted',
    usage,
    shown: text.length < shown.length ? shown : [],
  };
  return [
    record(run.turn, { case: 'attemptEnded', value }, text.length > 0 ? newMessage(Role.ASSISTANT, text) : undefined),
  ];
}

/** A remote adapter's fence is a record, so the log proves that its request has not left. */
function neverFenced(state: SessionState): boolean {
  const open = attemptOf(state)?.open;
  return open?.kind === 'send' && isRemote(open) && !open.fenced;
}

function rejected(run: RunState, rejection: Rejection, world: Surroundings): Ended {
  const { reason, retryAfterMs } = rejection;
  const code = (RejectionReason[reason] ?? 'provider_error').toLowerCase();
  const detail = rejection.message || `The model's adapter answered ${code}`;
  const { FAILED, NOT_SENT } = AttemptOutcome;
  switch (reason) {
    case RejectionReason.RATE_LIMITED:
    case RejectionReason.OVERLOADED:
    case RejectionReason.SERVER_ERROR:
      return { outcome: FAILED, code, detail, retryAtMs: retryTime(run, retryAfterMs, world) };
    case RejectionReason.PROMPT_TOO_LONG:
      return { outcome: FAILED, code, detail, contentRefused: true };
    case RejectionReason.CONTENT_UNSUPPORTED:
    case RejectionReason.CONTINUATION_UNSUPPORTED:
      return { outcome: NOT_SENT, code, detail, contentRefused: true };
    case RejectionReason.TRANSPORT_FENCE_UNSUPPORTED:
      return { outcome: NOT_SENT, code, detail };
    // A truly stale call never gets here: its epoch no longer commits.
    case RejectionReason.STALE_EPOCH:
      return { outcome: NOT_SENT, code: 'adapter_unavailable', detail, retryAtMs: retryTime(run, 0, world) };
    default:
      return { outcome: FAILED, code: 'provider_error', detail, contentRefused: rejection.contentRefused };
  }
}

/** Jittered, and never before the provider's hint; 0 once the retries are spent. */
function retryTime(run: RunState, retryAfterMs: number, world: Surroundings): number {
  const { retries } = present(run.step, 'step');
  if (retries >= run.policy.maxRetries || retryAfterMs > MAX_RETRY_AFTER_MS) return 0;
  const waitMs = retryAfterMs || Math.min(FIRST_BACKOFF_MS * 2 ** retries, MAX_BACKOFF_MS);
  return Math.ceil(world.nowMs + waitMs * (1 + world.random() / 4));
}
