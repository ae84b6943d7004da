import { useMutation } from '@tanstack/react-query';
import { type ReactNode, useEffect, useMemo, useState } from 'react';
import { type PermissionRequest, Risk } from '#proto';
import { api } from '../api/sign-in.js';
import { Code } from './code.js';
import { exactJson } from './exact-json.js';
import { words } from './format.js';
import { Problem } from './page.js';

const ARMING_MS = 600;

interface ApprovalProps {
  readonly runId: string;
  readonly request: PermissionRequest;
  /** Its place in a list. */
  readonly position?: number;
  /** Where the request comes from. */
  readonly children?: ReactNode;
}

/** Give it the request's id as its key, so that nothing typed for one call carries over to the next. */
export function Approval({ runId, request, position, children }: ApprovalProps): ReactNode {
  const { id: callId, tool, inputJson, dangerous } = request;
  const risk = words(Risk[request.risk || Risk.LOW]);
  const input = useMemo(() => exactJson(inputJson), [inputJson]);
  const [reason, setReason] = useState('');
  const [stop, setStop] = useState(false);
  const decide = useMutation({
    mutationFn: (approved: boolean) =>
      api().agents.decidePermission({ runId, callId, approved, ...(!approved && { reason, stop }) }),
  });
  // A click that was meant for the request that was here a moment ago must not approve this one.
  const [armedAt, setArmedAt] = useState<{ position?: number }>();
  useEffect(() => {
    const timer = setTimeout(() => setArmedAt({ position }), ARMING_MS);
    return () => clearTimeout(timer);
  }, [position]);
  const locked = !armedAt || armedAt.position !== position || decide.isPending || decide.isSuccess;
  return (
    <article className="approval" aria-label={`Approval of ${tool}`}>
      <div className="approval-head">
        <h2>
          Run <code>{tool}</code>?
        </h2>
        {dangerous && <span className="tag high">dangerous</span>}
        <span className={`tag ${risk}`}>{risk} risk</span>
      </div>
      {children}
      <Code label="Input" text={input} />
      <form
        onSubmit={(event) => {
          event.preventDefault();
          decide.mutate(false);
        }}
      >
        <button type="button" className="primary" disabled={locked} onClick={() => decide.mutate(true)}>
          Approve
        </button>
        <button type="submit" className="danger" disabled={locked}>
          Deny
        </button>
        <input
          aria-label="Reason for denying"
          placeholder="Reason for denying, for the model"
          value={reason}
          onChange={(event) => setReason(event.target.value)}
        />
        <label className="check">
          <input type="checkbox" checked={stop} onChange={(event) => setStop(event.target.checked)} /> Denying ends the
          run
        </label>
      </form>
      <Problem error={decide.error} />
    </article>
  );
}
