import { type KeyboardEvent, type ReactNode, useEffect, useRef } from 'react';
import { VList, type VListHandle } from 'virtua';
import type { LiveList } from '../api/live-list.js';
import { Pending, Problem } from './page.js';

interface ListProps<T> {
  readonly list: LiveList<T>;
  readonly label: string;
  /** The class that lays out the columns. */
  readonly layout: string;
  readonly columns?: readonly string[];
  readonly empty: ReactNode;
  children(item: T): ReactNode;
}

/** Draws only the rows in view, and asks for more before the reader gets to the end. */
export function List<T>({ list, label, layout, columns, empty, children }: ListProps<T>): ReactNode {
  const handle = useRef<VListHandle>(null);
  const report = (): void => {
    const { current: view } = handle;
    if (!view) list.show(0, 0);
    else list.show(view.findItemIndex(view.scrollOffset), view.findItemIndex(view.scrollOffset + view.viewportSize));
  };
  useEffect(report);
  if (!list.items) return <Pending error={list.error} />;
  if (list.items.length === 0) return empty;
  return (
    <div className={`list ${layout}`}>
      {columns && (
        <div className="row columns" aria-hidden>
          {columns.map((column) => (
            <span key={column}>{column}</span>
          ))}
        </div>
      )}
      <VList ref={handle} data={list.items} onScroll={report} onKeyDown={step} {...scrollRegion(label)}>
        {(item) => <div key={list.idOf(item)}>{children(item)}</div>}
      </VList>
      <Problem error={list.error} />
    </div>
  );
}

/** What a scrolling area needs so that a keyboard can reach it. */
export const scrollRegion = (label: string) => ({ role: 'region', 'aria-label': label, tabIndex: 0 }) as const;

const steps: Record<string, number> = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

function step(event: KeyboardEvent<HTMLElement>): void {
  const by = steps[event.key];
  if (!by || event.target instanceof HTMLInputElement) return;
  const rows = [...event.currentTarget.querySelectorAll<HTMLElement>('a.row')];
  const next = rows[rows.indexOf(event.target as HTMLElement) + by];
  if (next) event.preventDefault();
  next?.focus();
}
