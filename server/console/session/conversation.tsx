import { type MouseEvent, type ReactNode, useEffect, useLayoutEffect, useRef, useState } from 'react';
import { VList, type VListHandle } from 'virtua';
import { scrollRegion } from '../ui/list.js';
import { Empty, Pending, Problem } from '../ui/page.js';
import type { Overview } from './overview.js';
import { RowView } from './row-view.js';
import { useTranscript } from './transcript.js';
import { TurnEnd } from './turn-end.js';

const NEAR_END_PX = 60;
const NEAR_START_ROWS = 40;

const isAtEnd = (view: VListHandle | null): boolean =>
  !view || view.scrollSize - view.scrollOffset - view.viewportSize < NEAR_END_PX;

interface ConversationProps {
  readonly overview: Overview;
  readonly linkedTurn: number;
  /** How many messages the reader has sent. Each takes them to the end. */
  readonly sent: number;
}

/** Stays at the end as text streams in, unless the reader has scrolled up or was linked to an earlier turn. */
export function Conversation({ overview, linkedTurn, sent }: ConversationProps): ReactNode {
  const { rows, loading, error, readEarlier } = useTranscript(overview);
  const list = useRef<VListHandle>(null);
  const [sought, setSought] = useState(linkedTurn < overview.session.turns ? linkedTurn : 0);
  const [atEnd, setAtEnd] = useState(true);
  const [following, setFollowing] = useState(!sought);
  // Kept here, since a row that scrolls out of view is dropped.
  const [opened] = useState(() => new Set<string>());
  const drawn = useRef({ firstKey: '', offset: 0 });
  const firstKey = rows[0]?.key ?? '';

  function look(): void {
    const view = list.current;
    setAtEnd(isAtEnd(view));
    const firstInView = following || !view ? rows.length : view.findItemIndex(view.scrollOffset);
    if (firstInView < NEAR_START_ROWS) readEarlier?.();
  }

  function onScroll(offset: number): void {
    if (isAtEnd(list.current)) setFollowing(!sought);
    else if (offset < drawn.current.offset) setFollowing(false);
    drawn.current.offset = offset;
    look();
  }

  /** A row that the reader unfolds must not be pushed out of view. */
  function holdStill({ target }: MouseEvent): void {
    if (target instanceof Element && target.closest('details:not([open])')) setFollowing(false);
  }

  const toEnd = (): void => {
    if (following && rows.length > 0) list.current?.scrollToIndex(rows.length - 1, { align: 'end' });
  };

  useLayoutEffect(() => {
    drawn.current.firstKey = firstKey;
    toEnd();
  });

  useEffect(() => {
    if (!sought || loading) return look();
    const at = rows.findIndex(({ turn }) => turn >= sought);
    if (at === 0 && readEarlier) return readEarlier();
    list.current?.scrollToIndex(Math.max(at, 0));
    setSought(0);
  });

  useEffect(() => {
    if (sent > 0) setFollowing(true);
  }, [sent]);

  if (loading) return <Pending error={error} />;
  if (rows.length === 0 && !readEarlier) return <Empty title="No messages yet">Write the first one below.</Empty>;
  const prepended = firstKey !== drawn.current.firstKey && rows.some(({ key }) => key === drawn.current.firstKey);
  return (
    <div className="conversation">
      <Problem error={error} />
      <VList
        ref={list}
        data={rows}
        shift={prepended}
        onScroll={onScroll}
        onResize={following ? toEnd : look}
        onClick={holdStill}
        {...scrollRegion('Conversation')}
      >
        {(row, position) => (
          <div key={row.key} className={`said said-${row.kind}`}>
            {row.kind === 'end' ? (
              <TurnEnd
                sessionId={overview.session.id}
                turn={row.turn}
                run={overview.runs.get(row.turn)}
                afterText={rows[position - 1]?.kind === 'text'}
              />
            ) : (
              <RowView row={row} opened={opened} />
            )}
          </div>
        )}
      </VList>
      {!following && !atEnd && (
        <button type="button" className="to-end" onClick={() => setFollowing(true)}>
          Jump to the end
        </button>
      )}
    </div>
  );
}
