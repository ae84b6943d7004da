import type { ToolCall } from '#proto';
import { messageOf } from '../../errors.js';
import { runIdOf } from '../../loop/ids.js';
import { readOutputTool } from '../../loop/policy.js';
import type { ToolOutcome } from '../../loop/records.js';
import { present, type SessionState } from '../../loop/state.js';
import { untilAvailable } from '../../store/database.js';
import type { Driver } from '../driver.js';
import { storeUploads } from '../requests/attachments.js';
import { passesFence } from './fence.js';
import { idempotencyKeyOf, prepareOutcome, readOutput } from './tool-output.js';

interface Dispatched {
  readonly turn: number;
  readonly call: ToolCall;
  readonly signal: AbortSignal;
  isOpenIn(state: SessionState): boolean;
}

/** Runs a call on this node. Returns nothing if the fence stopped it. */
export async function runHostTool(
  driver: Driver,
  { turn, call, signal, isOpenIn }: Dispatched,
): Promise<ToolOutcome | undefined> {
  const { log, node } = driver;
  if (call.tool === readOutputTool.name) return readOutput(driver, call.inputJson);
  const agent = present(node.catalog.agents.get(log.state.pin?.agent ?? ''), 'host agent');
  const fence = (): Promise<boolean> => passesFence(driver, isOpenIn);
  if (!(await fence())) return undefined;
  const report = await agent.runTool({
    tool: call.tool,
    inputJson: call.inputJson,
    tenant: log.tenant,
    runId: runIdOf(log.id, turn),
    callId: call.id,
    idempotencyKey: idempotencyKeyOf(log, call),
    traceparent: node.observer.traceparent(log, turn, call.id) || undefined,
    signal,
    fence,
  });
  try {
    const { outcome, uploads } = prepareOutcome(driver, report);
    await untilAvailable(node.database, () => storeUploads(node.database, log.tenant, uploads));
    return outcome;
  } catch (error) {
    // The model must not take this for a call that had no effect.
    throw new Error(`The tool ran, but its result could not be kept: ${messageOf(error)}`);
  }
}
