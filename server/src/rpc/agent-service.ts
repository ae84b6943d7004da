import { ConnectError, type HandlerContext, type ServiceImpl } from '@connectrpc/connect';
import type { AgentService, RunFrame } from '#proto';
import { present } from '../loop/state.js';
import { getRun, listRuns } from '../runtime/runs/read-runs.js';
import type { Runtime } from '../runtime/runtime.js';
import { frameOf } from '../runtime/streams/event-framer.js';
import { type AgentCall, performCall } from './agent-calls.js';
import { callerOf } from './auth.js';
import { Exchange } from './exchange.js';
import { Wakeup } from './wakeup.js';

const heartbeat = frameOf({ case: 'heartbeat', value: { $typeName: 'fenceline.v1.Heartbeat' } });

export function agentService(runtime: Runtime): ServiceImpl<typeof AgentService> {
  async function unary(call: AgentCall, context: HandlerContext): Promise<object> {
    await performCall(runtime, callerOf(context), call);
    return {};
  }

  async function* streamed(call: AgentCall, context: HandlerContext): AsyncGenerator<RunFrame> {
    const { signal } = context;
    const stream = present(await performCall(runtime, callerOf(context), call, signal), 'stream');
    const wakeup = new Wakeup(runtime.node.timing.heartbeatMs);
    // Not only in `finally`, which never runs if the caller leaves while a frame is being written.
    const leave = (): void => {
      stream.close();
      wakeup.stop();
      wakeup.ring();
    };
    stream.onReady = wakeup.ring;
    signal.addEventListener('abort', leave);
    try {
      while (!signal.aborted) {
        const frame = stream.next() ?? (wakeup.heartbeatDue ? heartbeat : undefined);
        if (frame) {
          wakeup.noteSent();
          yield frame;
        } else if (stream.ended) return;
        else await wakeup.wait();
      }
      throw ConnectError.from(signal.reason);
    } finally {
      leave();
    }
  }

  return {
    runAgent: (value, context) => streamed({ case: 'runAgent', value }, context),
    watchRun: (value, context) => streamed({ case: 'watchRun', value }, context),
    submitToolResult: (value, context) => unary({ case: 'submitToolResult', value }, context),
    decidePermission: (value, context) => unary({ case: 'decidePermission', value }, context),
    abortRun: (value, context) => unary({ case: 'abortRun', value }, context),
    releaseRun: (value, context) => unary({ case: 'releaseRun', value }, context),
    getRun: (request, context) => getRun(runtime.drivers, callerOf(context), request),
    listRuns: (request, context) => listRuns(runtime.node, callerOf(context), request),
    exchange: (requests, context) => new Exchange(runtime, callerOf(context), context.signal).serve(requests),
  };
}
