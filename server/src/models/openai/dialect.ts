import type { Prompt, PromptTool } from '#proto';
import type { JsonObject } from '../../json.js';
import type { TokenCounts } from '../kit/chunks.js';
import { schemaOf } from '../kit/content.js';
import { str } from '../kit/json.js';
import type { ParamRules } from '../kit/params.js';
import type { Reply } from '../kit/reply.js';
import type { HistoryWriter } from '../kit/request-body.js';
import type { EventReader } from '../kit/transport.js';

/** One of OpenAI's two APIs. */
export interface Dialect {
  readonly path: string;
  readonly paramRules: ParamRules;
  head(model: string, params: JsonObject, prompt: Prompt): string;
  history(accepts: readonly string[]): HistoryWriter;
  /** `end` is called when the response has ended cleanly. */
  reader(reply: Reply): { read: EventReader; end?(): void };
}

/** What a run may set in either API. */
export const COMMON_PARAMS = ['temperature', 'top_p', 'tool_choice', 'parallel_tool_calls', 'metadata'];

export const functionMembers = (tool: PromptTool): string =>
  `"name":${str(tool.name)},"description":${str(tool.description)},"parameters":${schemaOf(tool)}`;

/** OpenAI's input totals include the cached tokens. */
export function countsOf(
  total = 0,
  output = 0,
  details?: { cached_tokens?: number; cache_write_tokens?: number } | null,
): TokenCounts {
  const cacheRead = details?.cached_tokens ?? 0;
  const cacheWrite = details?.cache_write_tokens ?? 0;
  return { input: total - cacheRead - cacheWrite, output, cacheRead, cacheWrite };
}
