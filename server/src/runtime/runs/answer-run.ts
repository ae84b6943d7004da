/** Tool results, decisions, aborts and releases. Log order settles every race between them. */
import { create, equals } from '@bufbuild/protobuf';
import { type PermissionDecided, PermissionDecidedSchema } from '#log';
import {
  type AbortRunRequest,
  type DecidePermissionRequest,
  type ReleaseRunRequest,
  type SubmitToolResultRequest,
  type ToolResult,
  ToolResultSchema,
} from '#proto';
import { clip } from '../../clip.js';
import { quote, Refusal } from '../../errors.js';
import * as inputs from '../../loop/inputs.js';
import { type ToolOutcome, toolResultOf } from '../../loop/records.js';
import { scanEntries } from '../../store/entries.js';
import type { Driver } from '../driver.js';
import type { Drivers } from '../drivers.js';
import { prepareOutcome } from '../effects/tool-output.js';
import type { Caller } from '../node.js';
import { storeUploads } from '../requests/attachments.js';
import { locateRun, withRun } from './locate-run.js';

const MAX_REASON_CHARS = 8 * 1024;

export function submitToolResult(drivers: Drivers, caller: Caller, request: SubmitToolResultRequest): Promise<void> {
  return withRun(drivers, caller, request.runId, async (driver, turn) => {
    const { callId, executorId, outcome: reported, attachments } = request;
    if (!reported.case) throw new Refusal('invalid_request', 'A result needs output_json or error');
    const address = { turn, callId };
    if (!driver.log.exists) await driver.sync();
    const { outcome, uploads } = prepareOutcome(driver, { outcome: reported, attachments });
    try {
      if (uploads.length > 0) {
        await driver.sync();
        inputs.dispatchedCall(driver.log.state, address, executorId);
        await storeUploads(driver.node.database, caller.tenant, uploads, caller.session?.key);
      }
      await driver.submit((state) => inputs.submitToolResult(state, address, executorId, outcome));
    } catch (error) {
      if (!(error instanceof Refusal) || error.code !== 'call_not_dispatched') throw error;
      const { result, dispatched } = await recall(driver, address);
      if (!result || !dispatched) throw error;
      if (!sameOutcome(result, outcome))
        throw new Refusal('call_finished', `The call ${callId} already has another outcome`);
    }
  });
}

export function decidePermission(drivers: Drivers, caller: Caller, request: DecidePermissionRequest): Promise<void> {
  return withRun(drivers, caller, request.runId, async (driver, turn) => {
    const { callId, approved } = request;
    const stop = request.stop && !approved;
    const reason = clip(request.reason, MAX_REASON_CHARS);
    const decision = create(PermissionDecidedSchema, { callId, approved, reason, stop, by: caller.tokenId });
    try {
      await driver.submit((state) => inputs.decidePermission(state, turn, decision));
    } catch (error) {
      if (!(error instanceof Refusal) || error.code !== 'call_not_pending') throw error;
      const earlier = (await recall(driver, { turn, callId })).decision;
      if (earlier?.approved !== approved || earlier.stop !== stop) throw error;
    }
  });
}

export function abortRun(drivers: Drivers, caller: Caller, { runId }: AbortRunRequest): Promise<void> {
  return withRun(drivers, caller, runId, async (driver, turn) => {
    let live = false;
    await driver.submit((state) => {
      live = inputs.liveTurns(state).includes(turn);
      return inputs.abortRun(state, turn, caller.tokenId);
    });
    if (!live) await locateRun(driver, turn);
  });
}

export function releaseRun(drivers: Drivers, caller: Caller, request: ReleaseRunRequest): Promise<void> {
  return withRun(drivers, caller, request.runId, async (driver, turn) => {
    await driver.submit((state) => inputs.releaseRun(state, turn, request.executorId, request.startedCallIds));
    await locateRun(driver, turn);
  });
}

interface CallRecords {
  result?: ToolResult;
  decision?: PermissionDecided;
  dispatched?: boolean;
}

/** What the log says of a call, which tells a harmless repeat from a conflict. */
async function recall(driver: Driver, { turn, callId }: inputs.CallAddress): Promise<CallRecords> {
  const { log, node } = driver;
  const { firstSeq, lastSeq = log.state.head } = await locateRun(driver, turn);
  const found: CallRecords = {};
  for await (const { entry } of scanEntries(node.database, log.key, {
    first: firstSeq,
    last: lastSeq,
    newestFirst: true,
  })) {
    for (const record of entry.records.filter((other) => other.turn === turn).reverse()) {
      const { kind, message } = record;
      if (toolResultOf(record)?.callId === callId) found.result = toolResultOf(record);
      if (kind.case === 'permissionDecided' && kind.value.callId === callId) found.decision = kind.value;
      if (kind.case === 'toolDispatched' && kind.value.callId === callId) found.dispatched = !kind.value.onHost;
      if (message?.parts.some((part) => part.kind.case === 'toolCall' && part.kind.value.id === callId)) return found;
    }
  }
  throw new Refusal('call_not_found', `The run has no call ${quote(callId)}`);
}

const sameOutcome = (result: ToolResult, { outcome, attachments = [], fullOutput }: ToolOutcome): boolean =>
  equals(ToolResultSchema, result, { ...result, outcome, attachments, fullOutput });
