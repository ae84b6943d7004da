import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Timetable } from './timetable.js';

const times = (cron, timezone, from, count) =>
  Timetable.of({ cron, timezone })
    .list(new Date(from), count)
    .map((time) => time.toISOString().slice(8, 16));

// Berlin skips 02:00-03:00 on 28 March 2027, and repeats it on 31 October.
test.for([
  ['30 2 * * *', '2027-03-27T12:00Z', ['28T01:00', '29T00:30']],
  ['*/20 2 * * *', '2027-03-27T12:00Z', ['28T01:00', '29T00:00']],
  ['0 2,3 * * *', '2027-03-27T12:00Z', ['28T01:00', '29T00:00']],
  ['0 */2 * * *', '2027-03-27T23:00Z', ['28T01:00', '28T02:00']],
  ['30 * * * *', '2027-03-28T00:00Z', ['28T00:30', '28T01:30', '28T02:30']],
  ['30 2 * * *', '2027-10-30T12:00Z', ['31T00:30', '01T01:30']],
  ['30 2 * * *', '2027-10-31T01:10Z', ['01T01:30']],
  ['*/30 2 * * *', '2027-10-30T12:00Z', ['31T00:00', '31T00:30', '01T01:00']],
  ['0 */2 * * *', '2027-10-30T23:00Z', ['31T00:00', '31T03:00']],
  ['30 * * * *', '2027-10-31T00:00Z', ['31T00:30', '31T01:30', '31T02:30']],
  ['@daily', '2027-01-01T12:00Z', ['01T23:00', '02T23:00']],
  [' 0 9 * * MON-FRI\r\n', '2027-01-01T12:00Z', ['04T08:00']],
])('%j in Berlin, from %s', ([cron, from, expected]) => {
  expect(times(cron, 'Europe/Berlin', from, expected.length)).toEqual(expected);
});

test('a change of half an hour is handled too', () => {
  expect(times('15 2 * * *', 'Australia/Lord_Howe', '2027-10-02T00:00Z', 2)).toEqual(['02T15:30', '03T15:15']);
});

test('the search for the latest occurrence agrees with a walk through all of them', () => {
  const crons = fc.constantFrom('30 2 * * *', '*/45 * * * *', '0 */2 * * *', '10,40 1-3 * * *', '0 0 * * 0');
  const zones = fc.constantFrom('UTC', 'Europe/Berlin', 'Europe/London');
  const starts = fc.constantFrom('2027-03-27T00:00Z', '2027-10-30T00:00Z');
  const check = (cron, timezone, start, minutes) => {
    const timetable = Timetable.of({ cron, timezone });
    const first = timetable.after(new Date(start));
    const now = new Date(first.getTime() + minutes * 60_000);
    expect(timetable.latest(first, now)).toEqual(timetable.list(first, 1000, now).at(-1) ?? first);
  };
  fc.assert(fc.property(crons, zones, starts, fc.nat(3000), check), { seed: 8, numRuns: 60 });
});
