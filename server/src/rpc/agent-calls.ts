import {
  type AbortRunRequest,
  AgentService,
  type DecidePermissionRequest,
  type ReleaseRunRequest,
  type RunAgentRequest,
  type SubmitToolResultRequest,
  type WatchRunRequest,
} from '#proto';
import type { Credential } from '../auth/credential.js';
import { abortRun, decidePermission, releaseRun, submitToolResult } from '../runtime/runs/answer-run.js';
import { startRun } from '../runtime/runs/start-run.js';
import { watchRun } from '../runtime/runs/watch-run.js';
import type { Runtime } from '../runtime/runtime.js';
import type { RunStream } from '../runtime/streams/run-stream.js';
import { authorize } from './access.js';

/** A call that can arrive as its own RPC or inside an Exchange. */
export type AgentCall =
  | { readonly case: 'runAgent'; readonly value: RunAgentRequest }
  | { readonly case: 'watchRun'; readonly value: WatchRunRequest }
  | { readonly case: 'submitToolResult'; readonly value: SubmitToolResultRequest }
  | { readonly case: 'decidePermission'; readonly value: DecidePermissionRequest }
  | { readonly case: 'releaseRun'; readonly value: ReleaseRunRequest }
  | { readonly case: 'abortRun'; readonly value: AbortRunRequest };

/** The one way in for both paths. The streaming calls return a stream, which the caller closes. */
export async function performCall(
  runtime: Runtime,
  caller: Credential,
  call: AgentCall,
  left?: AbortSignal,
): Promise<RunStream | undefined> {
  const { drivers } = runtime;
  const { load } = runtime.node;
  authorize(caller, AgentService.method[call.case], call.value);
  runtime.requireReady();
  switch (call.case) {
    case 'runAgent':
      load.admitRun(caller.tenant, drivers);
      return load.opening(caller.tenant, 1, () => startRun(drivers, { ...caller, left }, call.value));
    case 'watchRun':
      return load.opening(caller.tenant, 0, () => watchRun(drivers, { ...caller, left }, call.value));
    case 'submitToolResult':
      await submitToolResult(drivers, caller, call.value);
      break;
    case 'decidePermission':
      await decidePermission(drivers, caller, call.value);
      break;
    case 'releaseRun':
      await releaseRun(drivers, caller, call.value);
      break;
    case 'abortRun':
      await abortRun(drivers, caller, call.value);
  }
  return undefined;
}
