import { quote, Refusal } from '../../errors.js';

/** A place in a run's events: after an event of an entry, and after so many characters of deltas. */
export interface Position {
  seq: number;
  /** Counts the run's events in that entry, deltas aside, from 1. */
  ordinal: number;
  text: number;
  thinking: number;
}

/** Ties a cursor to its run, so that another run's is refused instead of misread. */
export const cursorTag = (sessionKey: string, turn: number): string => `${sessionKey.slice(-6)}${turn}`;

export const formatCursor = (tag: string, { seq, ordinal, text, thinking }: Position): string =>
  text || thinking ? `${tag}-${seq}-${ordinal}-${text}-${thinking}` : `${tag}-${seq}-${ordinal}`;

export function parseCursor(cursor: string, tag: string, firstSeq: number, lastSeq: number): Position {
  const match = /^(\w+)-(\d{1,9})-(\d{1,9})(?:-(\d{1,9})-(\d{1,9}))?$/.exec(cursor);
  const [seq = 0, ordinal = 0, text = 0, thinking = 0] = match?.slice(2).map((digits) => Number(digits ?? 0)) ?? [];
  if (match?.[1] === tag && seq >= firstSeq && seq <= lastSeq) return { seq, ordinal, text, thinking };
  throw new Refusal('invalid_cursor', `${quote(cursor)} is not a cursor of this run`);
}
