import { type Timestamp, timestampDate } from '@bufbuild/protobuf/wkt';
import type { ReactNode } from 'react';

const ofDay = { hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' } as const;
const withDay = { ...ofDay, second: undefined, month: 'short', day: 'numeric' } as const;
const today = new Intl.DateTimeFormat(undefined, ofDay);
const otherDay = new Intl.DateTimeFormat(undefined, withDay);
const otherYear = new Intl.DateTimeFormat(undefined, { ...withDay, year: 'numeric' });
const full = new Intl.DateTimeFormat(undefined, { dateStyle: 'full', timeStyle: 'long' });

function formatFor(date: Date): Intl.DateTimeFormat {
  const now = new Date();
  if (date.getFullYear() !== now.getFullYear()) return otherYear;
  return date.toDateString() === now.toDateString() ? today : otherDay;
}

/** In the reader's time zone. */
export function Time({ at }: { at?: Timestamp }): ReactNode {
  if (!at) return null;
  const date = timestampDate(at);
  return (
    <time dateTime={date.toISOString()} title={full.format(date)}>
      {formatFor(date).format(date)}
    </time>
  );
}
