import { quote, Refusal } from '../../errors.js';

const DEFAULT_PAGE_SIZE = 50;
const MAX_PAGE_SIZE = 500;

/** What a page may hold, which keeps its response under gRPC's 4 MiB. */
export const MAX_PAGE_BYTES = 3.5 * 1024 * 1024;

export const pageSizeOf = (requested: number): number => Math.min(requested || DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE);

/** Returns nothing for the first page. */
export function checkPageToken(token: string, form: RegExp): string | undefined {
  if (token && !form.test(token))
    throw new Refusal('invalid_page_token', `${quote(token)} is not a page token of this list`);
  return token || undefined;
}

/** For a list in order of creation: the position of the row that the page follows. */
export const positionAfter = (token: string): string | undefined => checkPageToken(token, /^\d{1,18}$/);

/** For a list in order of name: the name that the page follows. */
export const nameAfter = (token: string): string =>
  checkPageToken(token, /^after:[!-~]+$/)?.slice('after:'.length) ?? '';

export const tokenAfter = (name: string | undefined): string => `after:${name}`;

/** The longest start of `items` that fits in a response, and at least one item. */
export function withinBytes<T>(items: readonly T[], bytesOf: (item: T) => number): T[] {
  let bytes = 0;
  const end = items.findIndex((item) => {
    bytes += bytesOf(item);
    return bytes > MAX_PAGE_BYTES;
  });
  return items.slice(0, end < 0 ? items.length : Math.max(end, 1));
}

const PIECE_BYTES = 1024 * 1024;

/** At least one piece, even of no bytes. */
export const piecesOf = (bytes: Uint8Array): Uint8Array[] =>
  Array.from({ length: Math.ceil(bytes.length / PIECE_BYTES) || 1 }, (_, i) =>
    bytes.subarray(i * PIECE_BYTES, (i + 1) * PIECE_BYTES),
  );
