import { Cron, CronPattern } from 'croner';
import { LRUCache } from 'lru-cache';
import { messageOf, quote, Refusal } from '../errors.js';

const MAX_CRON_CHARS = 500;

/** When a cron expression is due in a time zone. */
export class Timetable {
  private static readonly parsed = new LRUCache<string, Timetable>({ max: 1024 });

  private constructor(private readonly cron: Cron) {}

  /** Refuses a bad expression or zone. */
  static of({ cron, timezone }: { readonly cron: string; readonly timezone: string }): Timetable {
    const key = JSON.stringify([cron, timezone]);
    const timetable = Timetable.parsed.get(key) ?? new Timetable(parse(cron, checkTimezone(timezone)));
    Timetable.parsed.set(key, timetable);
    return timetable;
  }

  /** The first occurrence strictly after `time`. */
  after(time: Date): Date | undefined {
    return this.cron.nextRun(time) ?? undefined;
  }

  /** Up to `most` occurrences after `time`, and none after `until`. */
  list(time: Date, most: number, until?: Date): Date[] {
    const times: Date[] = [];
    while (times.length < most) {
      const next = this.after(times.at(-1) ?? time);
      if (!next || (until && next > until)) break;
      times.push(next);
    }
    return times;
  }

  /** The last occurrence from `first`, which is one, to `now`. Years of downtime take a few dozen steps. */
  latest(first: Date, now: Date): Date {
    let latest = first;
    let bound = now.getTime();
    for (let probe = latest.getTime(); latest.getTime() < bound; probe = Math.floor((latest.getTime() + bound) / 2)) {
      const next = this.after(new Date(probe));
      if (next && next <= now) latest = next;
      else bound = probe;
    }
    return latest;
  }
}

export function checkTimezone(timezone: string): string {
  try {
    // Newer runtimes also take an offset, which a node on an older one could not read.
    if (/^[A-Za-z]/.test(timezone) && new Intl.DateTimeFormat('en', { timeZone: timezone })) return timezone;
  } catch {
    // Refused below.
  }
  throw new Refusal('invalid_timezone', `${quote(timezone)} is not an IANA time zone, such as Europe/Berlin`);
}

function parse(cron: string, timezone: string): Cron {
  try {
    if (cron.length > MAX_CRON_CHARS) throw new Error(`it is longer than ${MAX_CRON_CHARS} characters`);
    if (/[^\s -~]/.test(cron)) throw new Error('it has a character outside ASCII');
    const { pattern, second, minute, hour } = new CronPattern(cron.trim(), undefined, { mode: '5-or-6-parts' });
    const days = pattern.trim().split(/\s+/).slice(-3);
    // Croner keeps to the wall clock, across a change of offset, only where the time is spelt out. An expression
    // that covers every hour keeps to elapsed time instead.
    const hours = hour.every(Boolean) ? '*' : spellOut(hour);
    const fields = [spellOut(second), spellOut(minute), hours, ...days];
    return new Cron(fields.join(' '), { timezone, fixedTimeRule: 'no-wildcard' });
  } catch (error) {
    const reason = messageOf(error).replace(/^CronPattern: /, '');
    throw new Refusal('invalid_cron', `The cron expression ${quote(cron)} is invalid: ${reason}`);
  }
}

const spellOut = (matches: readonly number[]): string => matches.flatMap((on, value) => (on ? [value] : [])).join(',');
