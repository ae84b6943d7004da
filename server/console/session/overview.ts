import { type UseQueryResult, useQuery } from '@tanstack/react-query';
import type { Run, Session } from '#proto';
import { live, queries } from '../api/queries.js';
import { api } from '../api/sign-in.js';

export interface Overview {
  readonly session: Session;
  /** By turn, oldest first. A fork has no runs for the turns that it shares with its source. */
  readonly runs: ReadonlyMap<number, Run>;
  /** Every turn before this one has finished. */
  readonly firstOpenTurn: number;
}

/** Polls a session and its runs, reading again only those that can still change. */
export function useOverview(sessionId: string): UseQueryResult<Overview> {
  return useQuery({
    ...live('session', sessionId),
    queryFn: ({ queryKey }) => readOverview(sessionId, queries.getQueryData(queryKey)),
  });
}

async function readOverview(sessionId: string, before: Overview | undefined): Promise<Overview> {
  // The session comes first, so that every turn that it counts is among the runs.
  const { session } = await api().sessions.getSession({ sessionId });
  if (!session) throw new Error('The server sent no session');
  const found = new Map(before?.runs);
  let pageToken = '';
  do {
    const page = await api().agents.listRuns({ sessionId, pageToken, pageSize: before ? 10 : 500 });
    for (const run of page.runs) if (!found.get(run.turn)?.finishedAt) found.set(run.turn, run);
    pageToken = (page.runs.at(-1)?.turn ?? 0) > (before?.firstOpenTurn ?? 0) ? page.nextPageToken : '';
  } while (pageToken);
  const runs = [...found.values()].sort((a, b) => a.turn - b.turn);
  const nextTurn = Math.max(session.turns, runs.at(-1)?.turn ?? 0) + 1;
  return {
    session,
    runs: new Map(runs.map((run) => [run.turn, run])),
    firstOpenTurn: runs.find(({ finishedAt }) => !finishedAt)?.turn ?? nextTurn,
  };
}
