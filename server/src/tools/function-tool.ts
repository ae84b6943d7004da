import { create } from '@bufbuild/protobuf';
import type { Tool } from '#client';
import { parse, report } from '#client-internal';
import { AttachmentSchema } from '#proto';
import type { HostCall, ToolReport } from './host-agent.js';

/** Runs a tool that was made with the client's `tool()`, as the client would. */
export async function runFunctionTool(tool: Tool, call: HostCall): Promise<ToolReport> {
  const { signal, idempotencyKey, runId, callId, traceparent, tenant } = call;
  const input = await parse(tool.schema, call.inputJson);
  signal.throwIfAborted();
  const { outcome, attachments } = report(
    await tool.handler(input, { signal, idempotencyKey, runId, callId, traceparent, tenant }),
  );
  return {
    outcome: { case: outcome.case ?? 'error', value: outcome.value ?? '' },
    attachments: attachments?.map((attachment) => create(AttachmentSchema, attachment)),
  };
}
