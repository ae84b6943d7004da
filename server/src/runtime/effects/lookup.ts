import { setTimeout as sleep } from 'node:timers/promises';
import { LookupStatus } from '#proto';
import type { ModelOutcome } from '../../loop/model-outcome.js';
import type { Model, ModelContext } from '../../models/model.js';

const FIRST_PAUSE_MS = 25;
const MAX_PAUSE_MS = 500;
/** How long a request that may yet turn up is waited for. */
const NOT_FOUND_MS = 3000;

/** Asks what became of a request until the answer is final. The caller's deadline bounds the wait. */
export async function lookUp(
  model: Model,
  requestId: string,
  context: ModelContext,
  signal: AbortSignal,
): Promise<ModelOutcome> {
  const lost = { kind: 'lost', detail: 'The reply was lost, and a lookup did not find it' } as const;
  let missingMs = 0;
  for (let pauseMs = FIRST_PAUSE_MS; missingMs < NOT_FOUND_MS; pauseMs = Math.min(pauseMs * 2, MAX_PAUSE_MS)) {
    const answer = await model.lookup?.(requestId, context, { signal });
    if (!answer?.ok) return lost;
    const { value } = answer;
    switch (value.status) {
      case LookupStatus.FOUND:
        return { kind: 'reply', parts: value.parts, done: value.done };
      case LookupStatus.NOT_FOUND_FINAL:
        return { kind: 'not_sent', code: 'outcome_unknown', detail: 'The provider never got the request', retry: true };
      case LookupStatus.RUNNING:
        missingMs = 0;
        break;
      case LookupStatus.NOT_FOUND:
        missingMs += pauseMs;
        break;
      default:
        return lost;
    }
    await sleep(pauseMs, undefined, { signal });
  }
  return lost;
}
