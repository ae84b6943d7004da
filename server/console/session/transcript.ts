/**
 * A turn that had finished when the page opened is read from the session's messages. Every other is streamed from
 * its start. No turn has two sources, so no text can be lost or doubled between them.
 */
import { useInfiniteQuery } from '@tanstack/react-query';
import { useEffect, useMemo, useState } from 'react';
import { addPiece, type Message, Role, type Run } from '#proto';
import { follow } from '../api/follow.js';
import { fixed, queries, refresh } from '../api/queries.js';
import { api } from '../api/sign-in.js';
import type { Overview } from './overview.js';
import { paced } from './paced.js';
import { endOf, historyRows, type Row, Rows } from './rows.js';

export interface Transcript {
  readonly rows: readonly Row[];
  readonly loading: boolean;
  readonly error: unknown;
  /** Set while there are earlier messages to read. */
  readonly readEarlier?: () => void;
}

export function useTranscript({ session, runs, firstOpenTurn }: Overview): Transcript {
  const [firstStreamed] = useState(firstOpenTurn);
  const history = useHistory(session.id, firstStreamed);
  const streamed = useStreamedTurns([...runs.values()].filter(({ turn }) => turn >= firstStreamed));
  return { ...history, rows: [...history.rows, ...streamed.rows], error: history.error ?? streamed.error };
}

function useHistory(sessionId: string, beforeTurn: number): Transcript {
  const { data, error, hasNextPage, fetchNextPage } = useInfiniteQuery({
    ...fixed('history', sessionId, beforeTurn),
    queryFn: ({ pageParam: pageToken }) =>
      api().sessions.listMessages({ sessionId, pageToken, pageSize: 500, newestFirst: true }),
    initialPageParam: '',
    getNextPageParam: (page) => page.nextPageToken || undefined,
    structuralSharing: false,
    enabled: beforeTurn > 1,
  });
  const rows = useMemo(() => {
    const messages: Message[] = [];
    for (const page of data?.pages ?? []) for (const piece of page.messages) addPiece(messages, piece);
    // The next page may hold more of the last message.
    if (hasNextPage) messages.pop();
    return historyRows(messages.reverse().filter(({ turn }) => turn < beforeTurn));
  }, [data, hasNextPage, beforeTurn]);
  const readEarlier = hasNextPage && !error ? () => void fetchNextPage({ cancelRefetch: false }) : undefined;
  return { rows, error, readEarlier, loading: !data && beforeTurn > 1 };
}

/** Follows the runs one at a time, in the order in which they run. */
function useStreamedTurns(runs: readonly Run[]): Pick<Transcript, 'rows' | 'error'> {
  const [turns, setTurns] = useState<Readonly<Record<number, readonly Row[]>>>({});
  const [lastEnded, setLastEnded] = useState(0);
  const [error, setError] = useState<unknown>();
  const { id, sessionId, turn } = runs.find((run) => run.turn > lastEnded) ?? {};

  useEffect(() => {
    if (!id || !sessionId || !turn) return;
    const leaving = new AbortController();
    const reply = new Rows();
    let started = false;
    let promptRows: Row[] = [];
    const draw = paced(() => setTurns((others) => ({ ...others, [turn]: [...promptRows, ...reply.all] })));
    follow(id, leaving.signal, ({ kind }) => {
      if (kind.case === 'waiting') void refresh();
      if (kind.case !== 'event') return;
      reply.addEvent(turn, kind.value);
      draw();
      if (started) return;
      started = true;
      // The first event shows that the run has left the queue, so its prompt is in the history.
      readPrompt(sessionId, turn).then((rows) => {
        promptRows = rows;
        draw();
      }, setError);
    }).then(() => {
      if (leaving.signal.aborted) return;
      setLastEnded(turn);
      void refresh();
    }, setError);
    return () => leaving.abort();
  }, [id, sessionId, turn]);

  const rows = runs.flatMap(({ turn, title }): Row[] => {
    const known = turns[turn] ?? [];
    const prompted = known[0]?.kind === 'user' || known[0]?.kind === 'attachment';
    const standIn: Row[] = prompted ? [] : [{ kind: 'user', text: title, turn, key: `title ${turn}` }];
    return [...standIn, ...known, endOf(turn)];
  });
  return { rows, error };
}

async function readPrompt(sessionId: string, turn: number): Promise<Row[]> {
  const { messages } = await queries.fetchQuery({
    queryKey: ['prompt', sessionId, turn],
    queryFn: () => api().sessions.listMessages({ sessionId, turn, pageSize: 1 }),
  });
  const rows = new Rows();
  for (const message of messages) if (message.role === Role.USER) rows.addMessage(message);
  return rows.all;
}
