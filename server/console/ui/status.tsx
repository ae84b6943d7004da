import type { ReactNode } from 'react';
import { type Run, RunState, StopReason, WaitReason } from '#proto';
import { words } from './format.js';

export type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'plain';

export function Status({ tone, children }: { tone: Tone; children: ReactNode }): ReactNode {
  return <span className={`status ${tone}`}>{children}</span>;
}

const waits: Partial<Record<WaitReason, string>> = {
  [WaitReason.APPROVAL]: 'needs approval',
  [WaitReason.EXECUTOR]: 'needs executor',
  [WaitReason.RETRY]: 'retrying',
  [WaitReason.PROVIDER_KEY]: 'needs key',
};

function statusOf({ state, waiting, outcome }: Run): [Tone, string] {
  if (outcome.case === 'error') return ['bad', 'failed'];
  if (outcome.case === 'done') {
    const { stopReason } = outcome.value;
    if (stopReason === StopReason.END_TURN) return ['good', 'done'];
    return [stopReason === StopReason.TOOL_ERROR ? 'bad' : 'plain', words(StopReason[stopReason])];
  }
  if (waiting) return ['warn', waits[waiting.reason] ?? 'waiting'];
  return [state === RunState.RUNNING ? 'busy' : 'plain', words(RunState[state])];
}

export function RunStatus({ run }: { run: Run }): ReactNode {
  const [tone, label] = statusOf(run);
  return <Status tone={tone}>{label}</Status>;
}

export const runPath = ({ sessionId, turn }: Run): string => `/sessions/${sessionId}?turn=${turn}`;
