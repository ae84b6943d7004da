import { vi } from 'vitest';
import { type AgentEvent, type RunStream, type Services, tool } from '#client';
import { AttemptOutcome } from '#proto';
import type { ProviderReply, Script } from '../../support/provider.js';

/** A provider that answers each step of a turn with the next of these. */
export const steps =
  (...replies: ProviderReply[]): Script =>
  ({ toolResults }) =>
    replies[toolResults];

export const calling = (name: string): ProviderReply => ({ text: `I will ${name}.`, toolCalls: [{ tool: name }] });

/** A tool that counts its own starts. */
export function countedTool(name: string, traits = {}, work: () => unknown = () => {}) {
  const handler = vi.fn(async () => {
    await work();
    return 'ok';
  });
  return { handler, tool: tool({ name, description: name, schema: { type: 'object' }, ...traits, handler }) };
}

/** Reads a stream in the background. */
export function record(stream: RunStream) {
  const events: AgentEvent[] = [];
  const ended = (async () => {
    for await (const event of stream) events.push(event);
  })();
  ended.catch(() => {});
  return {
    stream,
    events,
    /** Resolves once the run has ended, to its events in short. */
    outline: () => ended.then(() => outlineOf(events)),
    seen: <Type extends AgentEvent['type']>(type: Type) =>
      vi.waitUntil(() => events.find((event): event is Extract<AgentEvent, { type: Type }> => event.type === type), {
        timeout: 45_000,
        interval: 10,
      }),
  };
}

/** One line an event, with neighbouring deltas joined. */
function outlineOf(events: AgentEvent[]) {
  const lines: string[] = [];
  for (const [i, event] of events.entries()) {
    if (event.type === 'text_delta') lines.push((events[i - 1].type === 'text_delta' ? lines.pop() : '') + event.delta);
    else if (event.type === 'step_start') lines.push(`step ${event.step}.${event.attempt}`);
    else if (event.type === 'done') lines.push(`done ${event.stopReason}`);
    else if ('error' in event) lines.push(`${event.type} ${event.error.code}`);
    else if (event.type !== 'step_end') lines.push(event.type);
  }
  return lines;
}

/** A run's model attempts and takeovers, as the server recorded them. */
export async function historyOf({ agents }: Services, runId: string) {
  const { timeline } = await agents.getRun({ runId, timeline: true });
  return timeline.flatMap(({ kind }) => {
    if (kind.case === 'attempt') return AttemptOutcome[kind.value.outcome].toLowerCase();
    return kind.case === 'takeover' ? 'takeover' : [];
  });
}
