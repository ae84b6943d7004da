import { useMutation } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { type Run, WaitReason } from '#proto';
import { api } from '../api/sign-in.js';
import { Approval } from '../ui/approval.js';
import { Code } from '../ui/code.js';
import { counted, duration, msOf, usageText } from '../ui/format.js';
import { Problem } from '../ui/page.js';
import { RunStatus, runPath } from '../ui/status.js';
import { useFork } from './actions.js';

const hints: Partial<Record<WaitReason, string>> = {
  [WaitReason.EXECUTOR]: "Its tools run in the caller's process. It goes on when one calls agent.attach(runId).",
  [WaitReason.PROVIDER_KEY]: "It pays with its caller's key. It goes on when that caller attaches again.",
};

interface TurnEndProps {
  readonly sessionId: string;
  readonly turn: number;
  readonly run?: Run;
  /** The row above shows the reply's text, so a failure need not. */
  readonly afterText: boolean;
}

/** How a turn ended, or what it is waiting for. */
export function TurnEnd({ sessionId, turn, run, afterText }: TurnEndProps): ReactNode {
  const fork = useFork(sessionId);
  const abort = useMutation({ mutationFn: () => api().agents.abortRun({ runId: run?.id }) });
  const request = run?.waiting?.permissionRequest;
  const hint = run?.waiting && hints[run.waiting.reason];
  const failure = run?.outcome.case === 'error' ? run.outcome.value : undefined;
  return (
    <>
      {run && request && <Approval key={request.id} runId={run.id} request={request} />}
      {hint && <p className="banner">{hint.replace('runId', `'${run.id}'`)}</p>}
      {failure && (
        <p className="problem">
          <code>{failure.code}</code> {failure.message}
        </p>
      )}
      {failure?.partialText && !afterText && <Code label="Partial text" text={failure.partialText} />}
      <div className="facts turn-end">
        {run ? <Link href={`${runPath(run)}&view=timeline`}>Turn {turn}</Link> : <span>Turn {turn}</span>}
        {run && <RunStatus run={run} />}
        {run?.finishedAt && (
          <>
            <span>{counted(run.steps, 'step')}</span>
            <span>{duration(msOf(run.finishedAt) - msOf(run.createdAt))}</span>
            <span>{usageText(run.usage)}</span>
          </>
        )}
        {run && !run.finishedAt ? (
          <button type="button" className="danger" disabled={abort.isPending} onClick={() => abort.mutate()}>
            Abort
          </button>
        ) : (
          <button type="button" className="quiet" disabled={fork.isPending} onClick={() => fork.mutate(turn)}>
            Fork here
          </button>
        )}
      </div>
      <Problem error={fork.error ?? abort.error} />
    </>
  );
}
