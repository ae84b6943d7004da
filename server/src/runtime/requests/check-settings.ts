import { type AgentSettings, PermissionMode, Risk, Thinking, type ToolSpec } from '#proto';
import { quote, Refusal } from '../../errors.js';
import { isObject } from '../../json.js';
import { checkLimit, type Limits } from '../../limits.js';
import { TOOL_NAME } from '../../loop/policy.js';
import { schemaProblem } from '../../tools/schema.js';
import { checkDepth, checkEnum, checkJson } from './check-fields.js';

const RESERVED_PREFIX = 'fenceline_';
const MAX_RETRIES = 100;

/** Throws a refusal that names the first thing wrong. */
export function checkSettings(limits: Limits, settings: AgentSettings): void {
  const { permission = 0, thinking = 0, maxSteps = 1, maxRetries = 0, maxUnknownRetries = 0 } = settings;
  checkEnum(PermissionMode, permission, 'permission');
  checkEnum(Thinking, thinking, 'thinking');
  if (maxSteps < 1) throw new Refusal('invalid_request', 'max_steps must be at least 1');
  checkLimit(limits, 'maxSteps', maxSteps, 'max_steps');
  if (Math.max(maxRetries, maxUnknownRetries) > MAX_RETRIES) {
    throw new Refusal('invalid_request', `max_retries and max_unknown_retries can be at most ${MAX_RETRIES}`);
  }
  if ((permission === PermissionMode.ASK || permission === PermissionMode.ASK_ALL) && !settings.approver?.trim()) {
    throw new Refusal('approver_required', 'A permission mode that asks needs an approver, who answers the requests');
  }
  if (settings.paramsJson) {
    const params = checkJson(limits, settings.paramsJson, 'params_json', 'invalid_params');
    if (!isObject(params)) {
      throw new Refusal('invalid_params', 'params_json must be a JSON object');
    }
  }
  if (settings.outputSchemaJson) checkSchema(limits, settings.outputSchemaJson, 'The output schema', false);
  checkTools(limits, settings.tools?.tools ?? []);
}

function checkTools(limits: Limits, tools: readonly ToolSpec[]): void {
  checkLimit(limits, 'toolsPerAgent', tools.length, 'The number of tools');
  const names = new Set<string>();
  for (const { name, risk, inputSchemaJson } of tools) {
    if (!TOOL_NAME.test(name) || name.startsWith(RESERVED_PREFIX)) {
      const rule = `1 to 64 letters, digits, _ or -, and not start with ${RESERVED_PREFIX}`;
      throw new Refusal('invalid_tool_name', `The tool name ${quote(name)} must be ${rule}`);
    }
    if (names.has(name)) throw new Refusal('duplicate_tool', `Two tools are named ${quote(name)}`);
    names.add(name);
    checkEnum(Risk, risk, `The risk of ${name}`);
    if (inputSchemaJson) checkSchema(limits, inputSchemaJson, `The schema of the tool "${name}"`, true);
  }
}

function checkSchema(limits: Limits, schemaJson: string, subject: string, mustDescribeObject: boolean): void {
  checkDepth(limits, schemaJson, 'a schema');
  const problem = schemaProblem(schemaJson, mustDescribeObject);
  if (problem) throw new Refusal('invalid_schema', `${subject} is invalid: ${problem}`);
}
