import type { CallOptions, Client } from '@connectrpc/connect';
import { FencelineError } from '../errors.js';
import type { AgentService, RunFrame } from '../gen/fenceline/v1/agent_pb.js';
import type { Link, StreamCall, UnaryCall } from './link.js';
import { defaultHeartbeatMs, missedBeats, Watchdog } from './watchdog.js';

type Agents = Client<typeof AgentService>;

/** One unary or server-streaming RPC per call, which works over HTTP/1.1 and from a browser. */
export function plainLink(agents: Agents): Link {
  return {
    send(call, sink, patienceMs) {
      const cancellation = new AbortController();
      let open = true;
      const close = (): void => {
        open = false;
        watchdog.stop();
      };
      const end = (error?: FencelineError): void => {
        if (!open) return;
        close();
        sink.end(error);
      };
      const watchdog = new Watchdog((error) => {
        end(error);
        cancellation.abort();
      });
      watchdog.expect(patienceMs / missedBeats);

      const receive = (frame: RunFrame): void => {
        if (!open) return;
        watchdog.feed();
        if (frame.kind.case === 'accepted') watchdog.expect(frame.kind.value.heartbeatMs || defaultHeartbeatMs);
        sink.frame(frame);
      };
      perform(agents, call, { signal: cancellation.signal }, receive).then(
        () => end(),
        (error) => end(FencelineError.from(error)),
      );
      return () => {
        close();
        cancellation.abort();
      };
    },
  };
}

async function perform(
  agents: Agents,
  call: StreamCall | UnaryCall,
  options: CallOptions,
  receive: (frame: RunFrame) => void,
): Promise<unknown> {
  switch (call.case) {
    case 'submitToolResult':
      return agents.submitToolResult(call.value, options);
    case 'decidePermission':
      return agents.decidePermission(call.value, options);
    case 'releaseRun':
      return agents.releaseRun(call.value, options);
    case 'abortRun':
      return agents.abortRun(call.value, options);
  }
  const frames = call.case === 'runAgent' ? agents.runAgent(call.value, options) : agents.watchRun(call.value, options);
  for await (const frame of frames) receive(frame);
}
