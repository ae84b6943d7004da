import type { AttemptEnded, Pin } from '#log';
import type { Run, ToolResult } from '#proto';
import type { Refusal } from '../errors.js';
import { type LogRecord, toolResultOf } from '../loop/records.js';
import { type AttemptState, attemptOf, type CallState, callsOf, type SessionState } from '../loop/state.js';
import type { Append } from '../store/append.js';

/** A run, in terms that are the same on every node. */
export interface RunRef {
  readonly sessionKey: string;
  readonly turn: number;
}

/** Where and when something was committed. */
export interface Scene extends RunRef {
  readonly tenant: string;
  readonly sessionId: string;
  readonly atMs: number;
  readonly pin?: Pin;
}

/** One destination. It gets whole records, and must pass on none of their text. */
export interface Sink {
  runFinished?(scene: Scene, run: Run): void;
  attemptEnded?(scene: Scene, attempt: AttemptState, ended: AttemptEnded): void;
  /** `call` is unset if it failed in the commit that brought it. */
  toolFinished?(scene: Scene, result: ToolResult, call?: CallState): void;
  /** Any other record. */
  recorded?(scene: Scene, kind: LogRecord['kind']): void;
  refused?(refusal: Refusal): void;
  /** The W3C trace context of a model request or a tool call, by its id. */
  traceparent?(run: RunRef, id: string): string;
  close?(): Promise<void>;
}

/** Derives logs, metrics and spans from what this node commits, so each fact is told once in a cluster. */
export class Observer {
  private readonly tracer?: Sink;

  constructor(private readonly sinks: readonly Sink[]) {
    this.tracer = sinks.find((sink) => sink.traceparent);
  }

  committed({ key, tenant, id, entry, runs }: Append, before: SessionState): void {
    for (const sink of this.sinks) {
      for (const record of entry.records) {
        const { kind, turn } = record;
        const scene = { sessionKey: key, turn, tenant, sessionId: id, atMs: entry.atMs, pin: before.pin };
        if (kind.case === 'attemptEnded' || kind.case === 'lookupEnded') {
          const attempt = attemptOf(before);
          if (attempt && kind.value.outcome) sink.attemptEnded?.(scene, attempt, kind.value);
        } else if (kind.case === 'toolFinished') {
          const result = sink.toolFinished && toolResultOf(record);
          const call = result && callsOf(before.run).find((other) => other.call.id === result.callId);
          if (result) sink.toolFinished?.(scene, result, call);
        } else if (kind.case === 'runFinished') {
          const run = runs.find((other) => other.run.turn === turn)?.run;
          if (run) sink.runFinished?.(scene, run);
        } else sink.recorded?.(scene, kind);
      }
    }
  }

  refused(refusal: Refusal): void {
    for (const sink of this.sinks) sink.refused?.(refusal);
  }

  /** Empty unless the node traces. */
  traceparent({ key }: { readonly key: string }, turn: number, id: string): string {
    return this.tracer?.traceparent?.({ sessionKey: key, turn }, id) ?? '';
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.sinks.map((sink) => sink.close?.()));
  }
}
