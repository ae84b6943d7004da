import { create } from '@bufbuild/protobuf';
import { ArtifactRefSchema, type ToolCall } from '#proto';
import { clip } from '../../clip.js';
import { Refusal } from '../../errors.js';
import { checkLimit } from '../../limits.js';
import { CHARS_PER_TOKEN } from '../../loop/history.js';
import { readOutputTool } from '../../loop/policy.js';
import { type ToolOutcome, toolFailure } from '../../loop/records.js';
import { readArtifact } from '../../store/artifacts.js';
import { untilAvailable } from '../../store/database.js';
import type { ToolReport } from '../../tools/host-agent.js';
import type { Driver } from '../driver.js';
import { byRef, type Uploads, upload } from '../requests/attachments.js';
import { checkJson } from '../requests/check-fields.js';
import type { SessionLog } from '../session-log.js';

/** The share of a model's window that one output may take. */
const WINDOW_SHARE = 0.25;

/** The key, unlike the session's id, is never reused by a fork or an import. */
export const idempotencyKeyOf = ({ key }: SessionLog, { id }: ToolCall): string => `${key}:${id}`;

/** Checks a tool's report and gives it the form that a history holds. It stores nothing. */
export function prepareOutcome(driver: Driver, report: ToolReport): { outcome: ToolOutcome; uploads: Uploads } {
  const { limits } = driver.node;
  const uploads: Uploads = [];
  const { case: kind, value } = report.outcome;
  checkLimit(limits, 'attachmentsPerMessage', report.attachments?.length ?? 0, 'The number of attachments');
  const attachments = report.attachments?.map((attachment) => byRef(limits, uploads, attachment));
  if (kind !== 'outputJson') {
    const failure = toolFailure(kind === 'error' ? 'tool_failed' : 'outcome_unknown', value || 'The tool failed');
    return { uploads, outcome: { ...failure, attachments } };
  }
  checkJson(limits, value, 'output_json', 'invalid_request');
  const json = value.trim().toWellFormed();
  const maxChars = maxOutputChars(driver);
  if (json.length <= maxChars) return { uploads, outcome: { outcome: { case: kind, value: json }, attachments } };
  const fullOutput = upload(limits, uploads, Buffer.from(json), 'application/json');
  return { uploads, outcome: { ...excerpt(json, fullOutput.sha256, 0, maxChars), attachments, fullOutput } };
}

/** The built-in tool that reads on in an output that was cut short. */
export async function readOutput(driver: Driver, inputJson: string): Promise<ToolOutcome> {
  const { log, node } = driver;
  const { output: sha256, offset } = JSON.parse(inputJson) as { output: string; offset: number };
  const ref = create(ArtifactRefSchema, { sha256 });
  const bytes = await untilAvailable(node.database, () => readArtifact(node.database, log.tenant, ref, log.key));
  const json = new TextDecoder().decode(bytes);
  if (offset > json.length) throw new Refusal('invalid_request', `The output has only ${json.length} characters`);
  return excerpt(json, sha256, offset, maxOutputChars(driver));
}

function maxOutputChars({ log, node }: Driver): number {
  const window = log.state.pin?.model?.maxInputTokens || Number.POSITIVE_INFINITY;
  return Math.min(node.limits.toolOutputChars, Math.ceil(window * WINDOW_SHARE * CHARS_PER_TOKEN));
}

function excerpt(json: string, sha256: string, offset: number, maxChars: number): ToolOutcome {
  const text = clip(json.slice(offset), maxChars);
  const end = offset + text.length;
  const readOn = JSON.stringify({ output: sha256, offset: end });
  const more = `\n[Characters ${offset} to ${end} of ${json.length}. To read on, call ${readOutputTool.name} with ${readOn}]`;
  return {
    outcome: { case: 'outputJson', value: JSON.stringify(text.toWellFormed() + (end < json.length ? more : '')) },
  };
}
