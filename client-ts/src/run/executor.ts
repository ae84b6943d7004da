import type { Connection } from '../connection/connection.js';
import { FencelineError, isTransient } from '../errors.js';
import type { Dispatch } from '../gen/fenceline/v1/agent_pb.js';
import { randomId } from '../random-id.js';
import type { Tool } from '../tool.js';
import { Execution, type Report, undeliverable } from './execution.js';

/** The server has settled the call, or the run, without this result. */
const moot = new Set(['call_finished', 'call_not_dispatched', 'call_not_found', 'run_not_found']);

/** The executors of runs that this process left unfinished. Attaching to a run that has dropped out is a takeover. */
const parked = new Map<string, Executor>();
const mostParked = 1000;

interface OpenCall {
  readonly execution: Execution;
  /** Kept until the call's event arrives, in case the call is dispatched here again. */
  report?: Report;
}

/** Runs one run's tool calls, each at most once, however often it is dispatched. It outlives any one stream. */
export class Executor {
  readonly #started = new Set<string>();
  readonly #open = new Map<string, OpenCall>();
  /** Settles when every dispatch so far has been answered. */
  #work: Promise<unknown> | undefined;
  /** Set once it has given up its calls or its run, after which nothing may attach under its id. */
  #retired: Promise<void> | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly tools: ReadonlyMap<string, Tool>,
    readonly id = randomId(),
    /** To attach before this has settled would overtake the previous executor's release. */
    readonly ready?: Promise<void>,
  ) {}

  /**
   * The executor with which to attach to a run. The server may have dispatched a call just as this process left the
   * run; under the same id that call is sent again, where a new id would put it in doubt.
   */
  static resume(runId: string, connection: Connection, tools: ReadonlyMap<string, Tool>): Executor {
    const previous = parked.get(runId);
    if (!previous) return new Executor(connection, tools);
    if (previous.#retired) return new Executor(connection, tools, randomId(), previous.#retired);
    if (previous.tools !== tools && previous.#open.size > 0) return new Executor(connection, tools);
    parked.delete(runId);
    return previous.tools === tools ? previous : new Executor(connection, tools, previous.id);
  }

  /** Keeps this executor for `resume`. */
  park(runId: string): void {
    parked.set(runId, this);
    const [oldest = ''] = parked.keys();
    if (parked.size > mostParked) parked.delete(oldest);
  }

  /**
   * Once its started calls have been answered, tells the server that a parked executor will start no other. A call
   * that was dispatched as it left then goes to the next executor, instead of being in doubt.
   */
  async release(runId: string): Promise<void> {
    const work = this.#work;
    await work;
    if (this.tools.size === 0 || parked.get(runId) !== this || work !== this.#work) return;
    const value = { runId, executorId: this.id, startedCallIds: [...this.#started] };
    this.#retired ??= this.connection.offer({ case: 'releaseRun', value });
    // No event will settle these, and their reports may be large.
    this.#open.clear();
    await this.#retired;
  }

  /** Rejects if the result can never be delivered. */
  dispatch(runId: string, dispatch: Dispatch): Promise<void> {
    const answered = this.#answer(runId, dispatch);
    const earlier = this.#work;
    const settled = (): unknown => earlier;
    this.#work = answered.then(settled, settled);
    return answered;
  }

  async #answer(runId: string, dispatch: Dispatch): Promise<void> {
    const { callId } = dispatch;
    if (!this.#started.has(callId)) {
      this.#started.add(callId);
      const call: OpenCall = { execution: new Execution(dispatch) };
      this.#open.set(callId, call);
      call.report = await call.execution.run(this.tools.get(dispatch.tool), runId);
    }
    const call = this.#open.get(callId);
    if (!call?.report || call.execution.stopped) return;
    // A repeated dispatch came over a working connection, which an earlier submission may still be waiting for.
    const refusal = await this.#submit(runId, callId, call.report);
    const second = refusal && (await this.#submit(runId, callId, undeliverable(refusal)));
    if (second) throw second;
  }

  /** The call has its outcome. With `why`, its handler may still be running, and is told to stop. */
  settle(callId: string, why?: string): void {
    const call = this.#open.get(callId);
    this.#open.delete(callId);
    if (call && !call.report) call.execution.stop(new DOMException(why ?? 'The call is over', 'AbortError'));
  }

  /** Stops every call without the server's word, so the server may still take them to be in flight. */
  giveUp(why: string): void {
    this.#retired ??= Promise.resolve();
    for (const callId of this.#open.keys()) this.settle(callId, why);
  }

  /** Returns the error if the server refuses what the report holds, such as an output that is too large. */
  async #submit(runId: string, callId: string, report: Report): Promise<FencelineError | undefined> {
    const value = { runId, callId, executorId: this.id, outcome: report.outcome, attachments: report.attachments };
    try {
      await this.connection.send({ case: 'submitToolResult', value }, report.bytes);
      return undefined;
    } catch (thrown) {
      const error = FencelineError.from(thrown);
      if (isTransient(error)) throw error;
      return moot.has(error.code) ? undefined : error;
    }
  }
}
