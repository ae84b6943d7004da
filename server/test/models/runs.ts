import { Agent, type AgentOptions, FencelineError, type Tool } from '#client';
import { AttemptOutcome } from '#proto';
import type { TestHost } from '../support/host.js';

/** Runs turns on a host, and reads their attempts back. */
export function runsOn(host: () => TestHost, tools: Tool[] = []) {
  const agentWith = (options: AgentOptions = {}) =>
    new Agent({ ...host().connection, model: 'claude-sonnet-4-6', tools, ...options });

  async function timelineOf(runId: string) {
    const { timeline } = await host().clients.agents.getRun({ runId, timeline: true });
    const attempts = timeline.flatMap(({ kind }) => (kind.case === 'attempt' ? [kind.value] : []));
    const summary = attempts.map(({ outcome, code, billed }) =>
      [AttemptOutcome[outcome], code, billed && 'billed'].filter(Boolean).join(' '),
    );
    return { timeline, attempts, summary };
  }

  /** Runs a turn to its end, and reads it back. */
  async function turn(options: AgentOptions = {}, { prompt = 'Hi', sessionId = undefined } = {}) {
    const stream = agentWith(options).stream(prompt, { sessionId });
    const outcome = await stream.result().catch((error) => error);
    const runId = await stream.runId;
    const { run } = await host().clients.agents.getRun({ runId });
    const [error, result] = outcome instanceof FencelineError ? [outcome] : [undefined, outcome];
    return { error, result, sessionId: run?.sessionId, ...(await timelineOf(runId)) };
  }

  return { agentWith, timelineOf, turn };
}
