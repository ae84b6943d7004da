/** How every call behaves: reads outlast an outage, and a lapsed token leads to the sign-in page. */
import { MutationCache, QueryCache, QueryClient } from '@tanstack/react-query';
import { FencelineError } from '#client';
import { account, forget } from './sign-in.js';
import { Store } from './store.js';

export const POLL_MS = 2000;
export const RETRY_MS = 1000;

export const reachable = new Store(true);

/** Says whether a failed call is worth repeating, and lets the page know what the failure means. */
export function noteFailure(error: unknown): boolean {
  const { code, message } = FencelineError.from(error);
  if (code === 'unauthenticated' && account.value.token) forget(`${message}. Sign in again.`);
  const transient = ['unreachable', 'unavailable', 'overloaded'].includes(code);
  if (transient) reachable.set(false);
  return transient;
}

export const queries: QueryClient = new QueryClient({
  queryCache: new QueryCache({ onSuccess: () => reachable.set(true) }),
  mutationCache: new MutationCache({
    onError: (error) => void noteFailure(error),
    onSettled: () => void refresh(),
  }),
  // A server on this machine answers even when the browser believes that it is offline.
  defaultOptions: {
    queries: { networkMode: 'always', gcTime: 0, retry: (_, error) => noteFailure(error), retryDelay: RETRY_MS },
    mutations: { networkMode: 'always' },
  },
});

/** Reads again, now, all that the page polls. */
export const refresh = (): Promise<void> => queries.invalidateQueries({ queryKey: ['live'] });

/** Options for a query that polls. */
export const live = (...key: readonly unknown[]): { queryKey: unknown[]; refetchInterval: number } => ({
  queryKey: ['live', ...key],
  refetchInterval: POLL_MS,
});

/** Options for a query whose answer never changes. */
export const fixed = (...key: readonly unknown[]): { queryKey: unknown[]; staleTime: number } => ({
  queryKey: [...key],
  staleTime: Number.POSITIVE_INFINITY,
});

export interface Page<T> {
  readonly items: readonly T[];
  readonly nextPageToken: string;
}

/** For the lists that are short by nature. */
export async function allPages<T>(read: (pageToken: string) => Promise<Page<T>>): Promise<T[]> {
  const all: T[] = [];
  let pageToken = '';
  do {
    const page = await read(pageToken);
    all.push(...page.items);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return all;
}
