import { type DescMessage, type MessageShape, toJson } from '@bufbuild/protobuf';
import { type Timestamp, timestampDate } from '@bufbuild/protobuf/wkt';
import { json } from '../printable.js';
import { note, print, printTable } from './terminal.js';

export interface ClientOptions {
  readonly url?: string;
  readonly json?: boolean;
  readonly limit?: number;
}

export type Columns<T> = Readonly<Record<string, (item: T) => string | number | undefined>>;

export const printJson = <Desc extends DescMessage>(schema: Desc, item: MessageShape<Desc>): void =>
  print(json(toJson(schema, item, { alwaysEmitImplicit: true })));

/** Reads pages until it has `limit` items, and says so if there are more. */
export async function collect<Page extends { nextPageToken: string }, T>(
  { limit }: ClientOptions,
  fetch: (page: { pageToken: string; pageSize: number }) => Promise<Page>,
  itemsOf: (page: Page) => T[],
): Promise<T[]> {
  const most = limit || Number.POSITIVE_INFINITY;
  const items: T[] = [];
  let pageToken = '';
  do {
    const page = await fetch({ pageToken, pageSize: Math.min(most + 1, 500) });
    items.push(...itemsOf(page));
    pageToken = page.nextPageToken;
  } while (pageToken && items.length <= most);
  if (items.length > most) note(`Showing the first ${most}; --limit 0 shows all.`);
  return items.slice(0, most);
}

export function printList<Desc extends DescMessage>(
  options: ClientOptions,
  schema: Desc,
  items: readonly MessageShape<Desc>[],
  columns: Columns<MessageShape<Desc>>,
): void {
  const cells = (item: MessageShape<Desc>): string[] =>
    Object.values(columns).map((cell) => `${cell(item) ?? ''}` || '-');
  if (options.json) for (const item of items) printJson(schema, item);
  else if (items.length === 0) note('None.');
  else printTable(Object.keys(columns), items.map(cells));
}

export const time = (timestamp: Timestamp | undefined): string =>
  timestamp
    ? timestampDate(timestamp)
        .toISOString()
        .replace(/\.\d+Z$/, 'Z')
    : '';

/** An enum's value, as users type it. */
export const word = (names: Readonly<Record<number, string>>, value: number | undefined): string =>
  value ? (names[value]?.toLowerCase() ?? String(value)) : '';
