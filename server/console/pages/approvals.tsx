import { useQuery } from '@tanstack/react-query';
import { type ReactNode, useState } from 'react';
import { Link } from 'wouter';
import { type Run, WaitReason } from '#proto';
import { live } from '../api/queries.js';
import { api } from '../api/sign-in.js';
import { Approval } from '../ui/approval.js';
import { counted } from '../ui/format.js';
import { scrollRegion } from '../ui/list.js';
import { Empty, Page, Pending } from '../ui/page.js';
import { runPath } from '../ui/status.js';
import { Time } from '../ui/time.js';

const INBOX_SIZE = 50;

interface Inbox {
  readonly runs?: readonly Run[];
  readonly more: boolean;
  readonly error: Error | null;
}

function useInbox(): Inbox {
  const { data, error } = useQuery({
    ...live('approvals'),
    queryFn: () => api().agents.listRuns({ waitingFor: WaitReason.APPROVAL, pageSize: INBOX_SIZE }),
  });
  return { runs: data?.runs, more: Boolean(data?.nextPageToken), error };
}

/** Empty when nothing waits. */
export function useApprovalCount(): string {
  const { runs = [], more } = useInbox();
  return runs.length > 0 ? `${runs.length}${more ? '+' : ''}` : '';
}

const keyOf = ({ id, waiting }: Run): string => `${id} ${waiting?.permissionRequest?.id}`;

/** A new request joins at the end, so that it never slides in under a pointer that is about to approve another. */
function useArrivalOrder(runs: readonly Run[]): Run[] {
  const [arrivals] = useState(() => new Map<string, number>());
  for (const run of runs.toReversed()) if (!arrivals.has(keyOf(run))) arrivals.set(keyOf(run), arrivals.size);
  return runs.toSorted((a, b) => (arrivals.get(keyOf(a)) ?? 0) - (arrivals.get(keyOf(b)) ?? 0));
}

export function ApprovalsPage(): ReactNode {
  const { runs, more, error } = useInbox();
  const ordered = useArrivalOrder(runs ?? []);
  const about = more
    ? `The newest ${ordered.length} requests`
    : ordered.length > 0 && counted(ordered.length, 'request');
  return (
    <Page title="Approvals" about={about}>
      {!runs && <Pending error={error} />}
      {runs?.length === 0 && (
        <Empty title="Nothing is waiting for you">
          Calls that need a decision wait here: those of a host agent with <code>permission: ask</code>, and those that
          a client's handler defers.
        </Empty>
      )}
      {ordered.length > 0 && (
        <div className="scroll" {...scrollRegion('Requests')}>
          <div className="stack">
            {ordered.map((run, position) => (
              <Request key={keyOf(run)} run={run} position={position} />
            ))}
            {more && (
              <p className="muted">
                Older requests appear as these are answered.{' '}
                <Link href="/runs?state=waiting">See every waiting run</Link>
              </p>
            )}
          </div>
        </div>
      )}
    </Page>
  );
}

function Request({ run, position }: { run: Run; position: number }): ReactNode {
  const request = run.waiting?.permissionRequest;
  if (!request) return null;
  return (
    <Approval runId={run.id} request={request} position={position}>
      <div className="facts">
        <Link href={runPath(run)}>{run.title || run.id}</Link>
        <span>{run.agent || run.model}</span>
        <Time at={run.createdAt} />
      </div>
    </Approval>
  );
}
