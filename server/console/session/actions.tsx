import { type UseMutationResult, useMutation } from '@tanstack/react-query';
import { type ReactNode, useRef } from 'react';
import { v4 as uuid } from 'uuid';
import { useLocation } from 'wouter';
import { download, readSnapshot } from '../api/downloads.js';
import { api } from '../api/sign-in.js';
import { Problem } from '../ui/page.js';

/** Forks at a turn, or with 0 at the last finished one, and opens the fork. */
export function useFork(sessionId: string): UseMutationResult<void, Error, number> {
  const [, navigate] = useLocation();
  return useMutation({
    async mutationFn(turn: number) {
      const { session } = await api().sessions.forkSession({ sessionId, turn, requestId: uuid() });
      navigate(`/sessions/${session?.id}`);
    },
  });
}

export function SessionActions({ sessionId }: { sessionId: string }): ReactNode {
  const [, navigate] = useLocation();
  const dialog = useRef<HTMLDialogElement>(null);
  const fork = useFork(sessionId);
  const save = useMutation({ mutationFn: async () => download(`${sessionId}.jsonl`, await readSnapshot(sessionId)) });
  const remove = useMutation({
    mutationFn: () => api().sessions.deleteSession({ sessionId }),
    onSuccess: () => navigate('/sessions', { replace: true }),
  });
  return (
    <>
      <Problem error={fork.error ?? save.error} />
      <button type="button" disabled={fork.isPending} onClick={() => fork.mutate(0)}>
        Fork
      </button>
      <button type="button" disabled={save.isPending} onClick={() => save.mutate()}>
        Export
      </button>
      <button type="button" onClick={() => dialog.current?.showModal()}>
        Delete
      </button>
      <dialog ref={dialog} aria-labelledby="delete-title">
        <h2 id="delete-title">Delete this session?</h2>
        <p className="muted">Its messages and runs go for good, and a run in progress stops. Its forks stay whole.</p>
        <Problem error={remove.error} />
        <div className="actions">
          <button type="button" onClick={() => dialog.current?.close()}>
            Keep it
          </button>
          <button type="button" className="danger" disabled={remove.isPending} onClick={() => remove.mutate()}>
            Delete for good
          </button>
        </div>
      </dialog>
    </>
  );
}
