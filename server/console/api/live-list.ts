import { type InfiniteData, useInfiniteQuery, useQuery } from '@tanstack/react-query';
import { useMemo, useRef } from 'react';
import { fixed, live, type Page, queries } from './queries.js';

export const PAGE_SIZE = 100;

export interface LiveList<T> {
  /** Unset until the first page has come. */
  readonly items?: readonly T[];
  readonly error: Error | null;
  idOf(item: T): string;
  /** Tells the list which of its items are in view. */
  show(first: number, last: number): void;
}

/**
 * A list of any length, of which only the part in view is polled. New items come in while the reader is at the
 * top; further down, items change in place and nothing moves.
 */
export function useLiveList<T>(
  key: readonly unknown[],
  idOf: (item: T) => string,
  read: (pageToken: string) => Promise<Page<T>>,
): LiveList<T> {
  const view = useRef({ first: 0, last: 0 });
  const list = useInfiniteQuery({
    ...fixed(...key),
    queryFn: ({ pageParam }) => read(pageParam),
    initialPageParam: '',
    getNextPageParam: (page) => page.nextPageToken || undefined,
    structuralSharing: false,
  });

  async function poll(): Promise<null> {
    const current = (): InfiniteData<Page<T>, string> | undefined => queries.getQueryData(key);
    let start = 0;
    for (const [number, { items }] of current()?.pages.entries() ?? []) {
      const inView = start <= view.current.last && start + items.length >= view.current.first;
      start += items.length;
      if (!inView) continue;
      const fresh = await read(current()?.pageParams[number] ?? '');
      const data = current();
      if (number === 0 && view.current.first === 0 && items.map(idOf).join() !== fresh.items.map(idOf).join()) {
        await queries.cancelQueries({ queryKey: key });
        queries.setQueryData(key, { pages: [fresh], pageParams: [''] });
        break;
      }
      const byId = new Map(fresh.items.map((item) => [idOf(item), item]));
      const patch = (page: Page<T>): Page<T> => ({
        ...page,
        items: page.items.map((item) => byId.get(idOf(item)) ?? item),
      });
      if (data) queries.setQueryData(key, { ...data, pages: data.pages.map((p, n) => (n === number ? patch(p) : p)) });
    }
    return null;
  }
  useQuery({ ...live(...key), queryFn: poll });

  const items = useMemo(() => list.data?.pages.flatMap((page) => page.items), [list.data]);
  return {
    items,
    error: list.error,
    idOf,
    show(first, last) {
      view.current = { first, last };
      const nearEnd = last + PAGE_SIZE / 2 > (items?.length ?? 0);
      // Every draw comes here, and a failure causes one. The next poll clears the error.
      if (nearEnd && list.hasNextPage && !list.error) void list.fetchNextPage({ cancelRefetch: false });
    },
  };
}
