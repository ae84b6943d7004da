import type { Prompt } from '../attachments.js';
import type { Connection } from '../connection/connection.js';
import type { StreamCall } from '../connection/link.js';
import { FencelineError } from '../errors.js';
import { type AgentEvent, decodeEvent, decodePermissionRequest, type StopReason, type Usage } from '../events.js';
import type { Accepted, RunFrame } from '../gen/fenceline/v1/agent_pb.js';
import type { PermissionRequest } from '../gen/fenceline/v1/event_pb.js';
import { listMessages, type Message } from '../messages.js';
import { ask, decisionCall, type PermissionHandler } from '../permission.js';
import type { Schema } from '../schema.js';
import type { EventQueue } from './event-queue.js';
import type { Executor } from './executor.js';
import { Follower, type FrameListener } from './follower.js';
import { type RunResult, toResult } from './result.js';
import { Transcript } from './transcript.js';

export interface RunPlan<Output> {
  readonly connection: Connection;
  readonly opening: StreamCall;
  readonly openingBytes?: number;
  /** Unknown to a caller that attaches. */
  readonly prompt?: Prompt;
  readonly executor?: Executor;
  readonly onPermission?: PermissionHandler;
  readonly output?: Schema<Output>;
  readonly signal?: AbortSignal;
  /** Left out when nobody can read events. */
  readonly events?: EventQueue;
  /** Once the run has ended; its result and the end of its events wait for this. */
  readonly afterTurn?: () => Promise<void>;
  /** Called once, when this caller no longer follows the run. */
  onClose(): void;
}

/** This process's part in one run: it follows the frames, answers those that ask for something, and sums up. */
export class Run<Output> implements FrameListener {
  readonly #accepted = deferred<Accepted>();
  readonly #result = deferred<RunResult<Output>>();
  readonly accepted = this.#accepted.promise;
  readonly result = this.#result.promise;
  readonly #follower: Follower;
  readonly #transcript: Transcript;
  readonly #asked = new Set<string>();
  #run: Accepted | undefined;
  #aborting = false;
  #detaching = false;
  #released: Promise<void> | undefined;
  #closed = false;

  constructor(private readonly plan: RunPlan<Output>) {
    this.#transcript = new Transcript(plan.prompt);
    this.#follower = new Follower(plan.connection, plan.opening, plan.openingBytes ?? 0, this);
    plan.signal?.addEventListener('abort', this.abort);
    // The wait lets an abort or a detach that follows at once shape the request.
    Promise.resolve(plan.executor?.ready)
      .then(() => this.#start())
      .catch(this.failed);
  }

  readonly abort = (): void => {
    if (this.#aborting || this.#follower.complete) return;
    this.#aborting = true;
    this.plan.executor?.giveUp('The run was aborted');
    // Without a run id yet, this waits for the acceptance: the request may have been recorded already.
    this.#sendAbort();
  };

  async detach(): Promise<void> {
    this.#detaching = true;
    // Waiting for the acceptance makes sure that there is a run, and that its id is known.
    if (this.#run) this.#leave(this.#run);
    else await this.accepted.catch(() => {});
    await this.#released;
  }

  frame({ kind }: RunFrame): void {
    if (this.#closed) return;
    try {
      if (kind.case === 'event') this.#event(decodeEvent(kind.value));
      else if (kind.case === 'accepted') this.#accept(kind.value);
      else if (this.#aborting || !this.#run) return;
      else if (kind.case === 'dispatch') this.plan.executor?.dispatch(this.#run.runId, kind.value).catch(this.failed);
      else if (kind.case === 'waiting') this.#ask(this.#run.runId, kind.value.permissionRequest).catch(this.failed);
    } catch (error) {
      this.failed(error);
    }
  }

  readonly failed = (thrown: unknown): void => {
    if (this.#closed) return;
    const error = thrown instanceof Error ? thrown : new Error(String(thrown));
    if (error instanceof FencelineError && this.#run) Object.assign(error, { runId: error.runId ?? this.#run.runId });
    const { opening, executor } = this.plan;
    // An attach that was never accepted must not lose the executor that it resumed.
    const runId = opening.case === 'watchRun' ? opening.value.runId : this.#run?.runId;
    if (error instanceof FencelineError && error.code === 'run_not_found') executor?.giveUp(error.message);
    else if (runId) executor?.park(runId);
    this.#close();
    this.plan.events?.end(error);
    this.#accepted.reject(error);
    this.#result.reject(error);
  };

  #start(): void {
    if (this.plan.signal?.aborted) this.abort();
    if (this.#aborting && this.plan.opening.case === 'runAgent') {
      this.#accepted.reject(new FencelineError('aborted', 'The run was aborted before it was sent'));
      this.#event({ type: 'done', stopReason: 'aborted', usage: { inputTokens: 0, outputTokens: 0 } });
      return;
    }
    // A call that is dispatched to a caller on its way out would be left in doubt.
    if (this.#detaching) this.plan.opening.value.executorId = '';
    this.#follower.open();
  }

  #accept(run: Accepted): void {
    if (this.#run) return;
    this.#run = run;
    this.#accepted.resolve(run);
    if (this.#aborting) this.#sendAbort();
    if (this.#detaching) this.#leave(run);
  }

  #leave({ runId }: Accepted): void {
    if (this.#closed) return;
    const { events, executor, opening } = this.plan;
    events?.end();
    this.failed(new FencelineError('detached', `Detached from run ${runId}, which goes on`, { runId }));
    if (opening.value.executorId) this.#released = executor?.release(runId);
  }

  #sendAbort(): void {
    if (!this.#run) return;
    this.plan.connection.send({ case: 'abortRun', value: { runId: this.#run.runId } }).catch(this.failed);
  }

  #event(event: AgentEvent | undefined): void {
    if (!event) return;
    this.#transcript.add(event);
    this.plan.events?.push(event);
    switch (event.type) {
      case 'tool_result':
        this.plan.executor?.settle(event.id);
        break;
      case 'tool_error':
        this.plan.executor?.settle(event.id, event.error.message);
        break;
      case 'done':
        this.#result.resolve(this.#finish().then(() => this.#sumUp(event.stopReason, event.usage)));
        break;
      case 'error': {
        const { code, message, usage, partialText } = event.error;
        const error = new FencelineError(code, message, { runId: this.#run?.runId, usage, partialText });
        const reject = (): void => this.#result.reject(error);
        this.#finish().then(reject, reject);
      }
    }
  }

  async #ask(runId: string, request: PermissionRequest | undefined): Promise<void> {
    const { onPermission, connection } = this.plan;
    if (!request || !onPermission || this.#asked.has(request.id)) return;
    this.#asked.add(request.id);
    const context = { runId, callId: request.id };
    const decision = await ask(onPermission, decodePermissionRequest(request), context);
    if (!decision) return;
    await connection.send(decisionCall(context, decision)).catch((error: FencelineError) => {
      // Someone else has decided, or aborted; the stream tells which.
      if (error.code !== 'call_not_pending') throw error;
    });
  }

  async #sumUp(stopReason: StopReason, usage: Usage): Promise<RunResult<Output>> {
    const { runId = '', sessionId = '' } = this.#run ?? {};
    const { text, messages = await this.#fetchMessages() } = this.#transcript;
    return toResult({ runId, sessionId, text, usage, messages }, stopReason, this.plan.output);
  }

  async #fetchMessages(): Promise<Message[]> {
    if (!this.#run) return [];
    const messages = await listMessages(this.plan.connection, this.#run.sessionId, this.#run.turn);
    return messages.map(({ role, text, parts }) => ({ role, text, parts }));
  }

  async #finish(): Promise<void> {
    const { afterTurn, events } = this.plan;
    this.#close();
    if (afterTurn && this.#run) {
      await afterTurn().catch((error) => {
        events?.end(error);
        throw error;
      });
    }
    events?.end();
  }

  #close(): void {
    this.#closed = true;
    this.#follower.close();
    this.plan.signal?.removeEventListener('abort', this.abort);
    this.plan.onClose();
  }
}

interface Deferred<T> {
  readonly promise: Promise<T>;
  resolve(value: T | Promise<T>): void;
  reject(error: Error): void;
}

/** Its rejection is no fault if nobody awaits it. */
function deferred<T>(): Deferred<T> {
  let settlers!: Omit<Deferred<T>, 'promise'>;
  const promise = new Promise<T>((resolve, reject) => {
    settlers = { resolve, reject };
  });
  promise.catch(() => {});
  return { promise, ...settlers };
}
