import { FencelineError, messageOf } from '../errors.js';
import type { StopReason, Usage } from '../events.js';
import type { Message } from '../messages.js';
import { parse, type Schema } from '../schema.js';

export interface Turn {
  /** Both are empty if the run was aborted before it was sent. */
  runId: string;
  sessionId: string;
  /** The last step's text. */
  text: string;
  usage: Usage;
  /** This turn's messages, from the prompt on. */
  messages: Message[];
}

/** `output` is the answer as the output schema parses it. A run that stopped early may have none. */
export type RunResult<Output = unknown> = Turn &
  ({ stopReason: 'end_turn'; output: Output } | { stopReason: Exclude<StopReason, 'end_turn'>; output?: Output });

export async function toResult<Output>(
  turn: Turn,
  stopReason: StopReason,
  schema: Schema<Output> | undefined,
): Promise<RunResult<Output>> {
  // Without a schema there is no output, and Output is unknown.
  const result = { ...turn, stopReason } as RunResult<Output>;
  // A model can also converge after a denial, but that stop reason may as well mean that it was cut short.
  const mayHaveAnswered = stopReason === 'permission_denied' && turn.messages.at(-1)?.role === 'assistant';
  if (!schema || !(stopReason === 'end_turn' || mayHaveAnswered)) return result;
  try {
    result.output = await parse(schema, turn.text);
    return result;
  } catch (error) {
    const fields = { runId: turn.runId, usage: turn.usage, partialText: turn.text };
    throw new FencelineError('invalid_output', `The answer does not satisfy the schema: ${messageOf(error)}`, fields);
  }
}
