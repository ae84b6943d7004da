import { type Agent, type AgentEvent, type Decision, FencelineError, type RunStream } from '#client';
import { json } from '../printable.js';
import { exitCodes } from './exit-codes.js';
import { describeFailure } from './failure.js';
import { askForDecision, showRequest } from './questions.js';
import { jsonView, TextView } from './run-view.js';
import { note, print } from './terminal.js';

export interface FollowOptions {
  readonly json?: boolean;
  /** Approves every request. */
  readonly yes?: boolean;
  /** Only looks on: it decides nothing, and Ctrl-C leaves the run alone. */
  readonly watching?: boolean;
}

type Request = Extract<AgentEvent, { type: 'permission_request' }>;

/** Shows a run until it ends, and resolves to the exit code. Rejects if the run is refused or fails. */
export async function followRun(agent: Agent, stream: RunStream, options: FollowOptions): Promise<number> {
  const view = options.json ? jsonView() : new TextView();
  let interrupted = false;
  let leftWaiting = false;
  let question: { readonly id: string; readonly controller: AbortController } | undefined;

  function interrupt(): void {
    if (interrupted) process.exit(exitCodes.interrupted);
    interrupted = true;
    question?.controller.abort();
    stream.abort();
  }

  async function answer({ id }: Request): Promise<void> {
    const controller = new AbortController();
    question = { id, controller };
    const asked = !options.yes && process.stdin.isTTY ? await askForDecision(controller.signal) : undefined;
    const decision = options.yes ? { approved: true } : asked;
    if (interrupted || controller.signal.aborted) return;
    const runId = await stream.runId;
    if (decision && (await deliver(runId, id, decision))) return;
    note(`The run is waiting. Answer with: fenceline approvals approve ${runId} ${id}`, 'yellow');
    leftWaiting = true;
    stream.detach();
  }

  /** Whether the request is closed now, by this decision or by somebody else's. */
  async function deliver(runId: string, callId: string, decision: Decision): Promise<boolean> {
    try {
      await agent.decide(runId, callId, decision);
      return true;
    } catch (error) {
      note(describeFailure(error), 'red');
      return FencelineError.from(error).code === 'call_not_pending';
    }
  }

  if (!options.watching) process.on('SIGINT', interrupt);
  try {
    if (options.json) print(json({ type: 'run', runId: await stream.runId, sessionId: await stream.sessionId }));
    for await (const event of stream) {
      // Somebody else decided, or the run ended.
      if (!('id' in event) || event.id === question?.id || event.type === 'permission_request') {
        question?.controller.abort();
      }
      view.show(event);
      if (event.type !== 'permission_request') continue;
      showRequest(event);
      if (!options.watching) answer(event).catch((error) => note(describeFailure(error), 'red'));
    }
    const { stopReason } = await stream;
    if (stopReason === 'end_turn') return exitCodes.success;
    note(`The run stopped: ${stopReason}`, 'yellow');
    return interrupted ? exitCodes.interrupted : exitCodes.stopped;
  } catch (error) {
    if (leftWaiting && error instanceof FencelineError) return exitCodes.waiting;
    throw error;
  } finally {
    question?.controller.abort();
    process.off('SIGINT', interrupt);
    view.end();
  }
}
