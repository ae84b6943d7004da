import { useInfiniteQuery, useQuery } from '@tanstack/react-query';
import { type ReactNode, useState } from 'react';
import { Link } from 'wouter';
import { type ListRunsResponse, type Run, WaitReason } from '#proto';
import { live } from '../api/queries.js';
import { api } from '../api/sign-in.js';
import { Approval } from '../ui/approval.js';
import { counted } from '../ui/format.js';
import { scrollRegion } from '../ui/list.js';
import { Empty, Page, Pending } from '../ui/page.js';
import { runPath } from '../ui/status.js';
import { Time } from '../ui/time.js';

const PAGE_SIZE = 50;

const listWaiting = (pageToken = ''): Promise<ListRunsResponse> =>
  api().agents.listRuns({ waitingFor: WaitReason.APPROVAL, pageSize: PAGE_SIZE, pageToken });

/** Empty when nothing waits. */
export function useApprovalCount(): string {
  const { data } = useQuery({ ...live('approval count'), queryFn: () => listWaiting() });
  return data?.runs.length ? `${data.runs.length}${data.nextPageToken ? '+' : ''}` : '';
}

const keyOf = ({ id, waiting }: Run): string => `${id} ${waiting?.permissionRequest?.id}`;

/** A new request joins at the end, so that it never slides in under a pointer that is about to approve another. */
function useArrivalOrder(runs: readonly Run[]): Run[] {
  const [arrivals] = useState(() => new Map<string, number>());
  for (const run of runs.toReversed()) if (!arrivals.has(keyOf(run))) arrivals.set(keyOf(run), arrivals.size);
  return runs.toSorted((a, b) => (arrivals.get(keyOf(a)) ?? 0) - (arrivals.get(keyOf(b)) ?? 0));
}

export function ApprovalsPage(): ReactNode {
  // Each poll reads all the open pages afresh, so a request that was answered elsewhere leaves any of them.
  const { data, error, hasNextPage, isFetchingNextPage, fetchNextPage } = useInfiniteQuery({
    ...live('approvals'),
    queryFn: ({ pageParam }) => listWaiting(pageParam),
    initialPageParam: '',
    getNextPageParam: (page) => page.nextPageToken || undefined,
  });
  const runs = data?.pages.flatMap((page) => page.runs);
  const ordered = useArrivalOrder(runs ?? []);
  const about = hasNextPage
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
            {hasNextPage && (
              <button type="button" disabled={isFetchingNextPage} onClick={() => fetchNextPage()}>
                Show older requests
              </button>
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
