import type { MessageInitShape } from '@bufbuild/protobuf';
import type { AgentSettingsSchema, ToolSpecSchema } from '#proto';

/** One reply of the `scripted` model. See docs/protocol.md#scripted-model. */
export interface Step {
  readonly thinking?: string;
  readonly text?: string;
  readonly toolCalls?: readonly { tool: string; input?: unknown; inputJson?: string; id?: string }[];
  readonly delayMs?: number;
  readonly deltaDelayMs?: number;
  readonly finish?: 'complete' | 'truncated' | 'refused' | 'paused';
  readonly usage?: { inputTokens: number; outputTokens: number; cacheReadTokens?: number; cacheWriteTokens?: number };
  readonly fail?: { code: string; times?: number; retryAfterMs?: number };
  readonly echo?: 'history';
}

/** The fields of a message, without the alternative of a whole message, so that they can be spread. */
export type Fields<Init> = Exclude<Init, { $typeName: string }>;

export type Tool = Fields<MessageInitShape<typeof ToolSpecSchema>>;

export interface Settings extends Omit<Fields<MessageInitShape<typeof AgentSettingsSchema>>, 'tools'> {
  readonly script?: readonly Step[];
  readonly tools?: readonly Tool[];
}

/** Always names a model, so that no case can fall back to a server's paid default. */
export function toWire({ script, tools, ...rest }: Settings): MessageInitShape<typeof AgentSettingsSchema> {
  return {
    model: 'scripted',
    ...(script && { paramsJson: JSON.stringify({ script }) }),
    ...(tools && { tools: { tools: [...tools] } }),
    ...rest,
  };
}

/** Longer than any case, so only an abort ends it. */
export const FOREVER_MS = 600_000;

export const calls = (...tools: string[]): Step => ({ toolCalls: tools.map((tool) => ({ tool, input: {} })) });

/** One call of the tool `act`, then an answer. */
export const oneCall = (traits: Tool = {}): Settings => ({
  tools: [{ name: 'act', ...traits }],
  script: [calls('act'), { text: 'Finished.' }],
});

/** A model that says nothing until it is stopped. */
export const silent: Settings = { script: [{ delayMs: FOREVER_MS, text: 'Too late.' }] };
