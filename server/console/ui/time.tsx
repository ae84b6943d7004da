import { type Timestamp, timestampDate } from '@bufbuild/protobuf/wkt';
import type { ReactNode } from 'react';

const ofDay = { hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' } as const;
const today = new Intl.DateTimeFormat(undefined, ofDay);
const otherDay = new Intl.DateTimeFormat(undefined, { ...ofDay, second: undefined, month: 'short', day: 'numeric' });
const full = new Intl.DateTimeFormat(undefined, { dateStyle: 'full', timeStyle: 'long' });

/** In the reader's time zone. */
export function Time({ at }: { at?: Timestamp }): ReactNode {
  if (!at) return null;
  const date = timestampDate(at);
  const format = date.toDateString() === new Date().toDateString() ? today : otherDay;
  return (
    <time dateTime={date.toISOString()} title={full.format(date)}>
      {format.format(date)}
    </time>
  );
}
