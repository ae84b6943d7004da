import { create } from '@bufbuild/protobuf';
import type { Tool } from '#client';
import { parse, report } from '#client-internal';
import { AttachmentSchema } from '#proto';
import { messageOf } from '../errors.js';
import { redact } from '../redact.js';
import type { HostCall, ToolReport } from './host-agent.js';

/** Runs a tool that was made with the client's `tool()`, as the client would, but keeps `secrets` out of its errors. */
export async function runFunctionTool(tool: Tool, call: HostCall, secrets: readonly string[]): Promise<ToolReport> {
  const { signal, idempotencyKey, runId, callId, traceparent, tenant } = call;
  const input = await parse(tool.schema, call.inputJson);
  signal.throwIfAborted();
  let output: unknown;
  try {
    output = await tool.handler(input, { signal, idempotencyKey, runId, callId, traceparent, tenant });
  } catch (error) {
    throw new Error(redact(messageOf(error), secrets));
  }
  const { outcome, attachments } = report(output);
  return {
    outcome: { case: outcome.case ?? 'error', value: outcome.value ?? '' },
    attachments: attachments?.map((attachment) => create(AttachmentSchema, attachment)),
  };
}
