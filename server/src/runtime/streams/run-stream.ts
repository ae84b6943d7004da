import { create } from '@bufbuild/protobuf';
import { AcceptedSchema, DispatchSchema, type Provider, type RunFrame, type Waiting, WaitReason } from '#proto';
import { sameWait, waitingOf } from '../../loop/describe.js';
import { runIdOf } from '../../loop/ids.js';
import { type CallState, callsOf, type RunState } from '../../loop/state.js';
import { untilAvailable } from '../../store/database.js';
import { readEntries, type StoredEntry } from '../../store/entries.js';
import type { Driver } from '../driver.js';
import { idempotencyKeyOf } from '../effects/tool-output.js';
import { stopping } from '../node.js';
import { runNotFound } from '../session-log.js';
import { cursorTag, parseCursor } from './cursor.js';
import { EventFramer, frameOf } from './event-framer.js';

export interface Watch {
  readonly turn: number;
  readonly executorId: string;
  readonly provider?: Provider;
  /** The run's entries; the last is known once it has finished. */
  readonly firstSeq: number;
  readonly lastSeq?: number;
  readonly after?: string;
}

/**
 * One caller's view of a run. The caller pulls, and frames are made from the log and the live
 * attempt only then, so a reader that stops holds up nothing and queues nothing.
 */
export class RunStream {
  /** Called when `next` may have something new. */
  onReady: () => void = () => {};
  private readonly sessionKey: string;
  private readonly framer: EventFramer;
  private nextSeq: number;
  private page: StoredEntry[] = [];
  private loading = false;
  private failure?: { readonly error: unknown };
  private waiting?: Waiting;
  /** The calls that this stream has dispatched. A call dispatched anew has a new state. */
  private readonly dispatched = new WeakSet<CallState>();

  constructor(
    private readonly driver: Driver,
    readonly watch: Watch,
  ) {
    const { log, node } = driver;
    const { turn, firstSeq, lastSeq = log.state.head, after } = watch;
    const tag = cursorTag(log.key, turn);
    const position = after
      ? parseCursor(after, tag, firstSeq, lastSeq)
      : { seq: firstSeq, ordinal: 0, text: 0, thinking: 0 };
    this.sessionKey = log.key;
    this.nextSeq = position.seq;
    this.framer = new EventFramer(turn, tag, position);
    const accepted = { runId: this.runId, sessionId: log.id, turn, heartbeatMs: node.timing.heartbeatMs };
    this.framer.frames.push(frameOf({ case: 'accepted', value: create(AcceptedSchema, accepted) }));
    driver.audience.join(this);
  }

  get runId(): string {
    return runIdOf(this.driver.log.id, this.watch.turn);
  }

  /** The run's last event has been taken. */
  get ended(): boolean {
    return this.framer.finished && this.framer.frames.length === 0;
  }

  /** The next frame, or nothing until `onReady`. Throws if the stream cannot go on. */
  next(): RunFrame | undefined {
    const { framer, driver } = this;
    if (this.failure) throw this.failure.error;
    if (driver.node.draining) throw stopping();
    if (driver.log.key !== this.sessionKey) throw runNotFound(this.runId);
    while (framer.frames.length === 0) {
      if (framer.finished) return undefined;
      const { head, run } = driver.log.state;
      if (this.nextSeq <= head) {
        if (!this.frameNextEntry()) return undefined;
      } else if (run?.turn !== this.watch.turn) {
        return undefined;
      } else if (!driver.audience.live || !framer.addLive(driver.audience.live)) {
        return this.nextDispatch(run) ?? this.nextWait(run);
      }
    }
    return framer.frames.shift();
  }

  notify(): void {
    this.onReady();
  }

  fail(error: unknown): void {
    this.failure = { error };
    this.close();
    this.onReady();
  }

  close(): void {
    this.driver.audience.leave(this);
  }

  private frameNextEntry(): boolean {
    const entry = this.page.shift()?.entry ?? (this.loading ? undefined : this.driver.log.recentEntry(this.nextSeq));
    if (entry) this.framer.addEntry(this.nextSeq++, entry);
    else if (!this.loading) this.loadPage().catch((error) => this.fail(error));
    return entry !== undefined;
  }

  private async loadPage(): Promise<void> {
    const { database } = this.driver.node;
    const range = { first: this.nextSeq, last: this.watch.lastSeq ?? this.driver.log.state.head };
    this.loading = true;
    this.page = await untilAvailable(database, () => readEntries(database, this.sessionKey, range));
    this.loading = false;
    if (this.page.length === 0) throw runNotFound(this.runId);
    this.onReady();
  }

  /** Made from the present state, so a replay of the past never runs a tool. */
  private nextDispatch(run: RunState): RunFrame | undefined {
    if (run.aborting || !this.watch.executorId || run.executorId !== this.watch.executorId) return undefined;
    const now = Date.now();
    const due = callsOf(run).find(
      (call) => call.phase === 'running' && !call.onHost && (call.deadlineMs ?? 0) > now && !this.dispatched.has(call),
    );
    if (!due) return undefined;
    this.dispatched.add(due);
    const { call, deadlineMs = now } = due;
    const value = create(DispatchSchema, {
      callId: call.id,
      tool: call.tool,
      inputJson: call.inputJson,
      idempotencyKey: idempotencyKeyOf(this.driver.log, call),
      traceparent: this.driver.node.observer.traceparent(this.driver.log, run.turn, call.id),
      timeoutMs: Math.min(deadlineMs - now, 2 ** 32 - 1),
    });
    return frameOf({ case: 'dispatch', value });
  }

  private nextWait(run: RunState): RunFrame | undefined {
    const waiting = waitingOf(run);
    if (sameWait(waiting, this.waiting)) return undefined;
    this.waiting = waiting;
    return waiting && !this.supplies(waiting, run) ? frameOf({ case: 'waiting', value: waiting }) : undefined;
  }

  /** Whether this very stream is about to end the wait. */
  private supplies({ reason }: Waiting, run: RunState): boolean {
    const { executorId, provider } = this.watch;
    if (reason === WaitReason.EXECUTOR) return executorId !== '' && executorId === run.executorId;
    return reason === WaitReason.PROVIDER_KEY && Boolean(provider?.apiKey);
  }
}
