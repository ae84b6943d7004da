import { timestampDate } from '@bufbuild/protobuf/wkt';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Agent, FencelineError, tool } from '#client';
import { OccurrenceOutcome } from '#proto';
import { databases } from '../support/databases.js';
import { startHost } from '../support/host.js';

const agents = {
  echo: { model: 'scripted' },
  asks: {
    model: 'scripted',
    permission: 'askAll',
    approver: 'the test',
    tools: [tool({ name: 'act', handler: () => 'done' })],
    params: { script: [{ toolCalls: [{ tool: 'act' }] }] },
  },
};
const daily = { agent: 'echo', cron: '0 9 * * *', input: 'Grüß Gott' };
const WAIT = { timeout: 30_000, interval: 20 };
const codeOf = (call) => call.then(undefined, (error) => FencelineError.from(error).code);

/** The clock stands still between these jumps. */
const setClock = (time) => vi.setSystemTime(new Date(time));
beforeEach(() => void vi.useFakeTimers({ toFake: ['Date'], now: new Date('2027-03-01T00:00Z') }));
afterEach(() => void vi.useRealTimers());

async function start(options = {}) {
  const node = await startHost({ agents, ...options });
  onTestFinished(node.close);
  const { schedules } = node.clients;
  const history = async (name, pageSize = 500) => (await schedules.getSchedule({ name, pageSize })).history.reverse();
  const outline = async (name) =>
    (await history(name)).map(
      ({ dueAt, outcome }) => `${timestampDate(dueAt).toISOString().slice(5, 16)} ${OccurrenceOutcome[outcome]}`,
    );
  /** Waits for that many occurrences, and for the run of the last to end. */
  async function finished(name, count) {
    await expect.poll(() => history(name), WAIT).toHaveLength(count);
    return new Agent(node.connection).watch((await history(name)).at(-1).runId);
  }
  const put = (name, fields) => schedules.putSchedule({ schedule: { name, ...daily, ...fields } });
  return { ...node, schedules, history, outline, finished, put };
}

describe.for(databases)('on $database', ({ database, missing }) => {
  test.skipIf(missing)('downtime fires only the latest occurrence, and the history has the rest', async () => {
    const first = await start({ database, schedules: { daily } });
    await first.close();
    setClock('2027-03-03T12:00Z');
    const node = await start({ storage: first.storage, schedules: { daily } });
    const { text, sessionId } = await node.finished('daily', 3);
    expect(text).toBe('Grüß Gott');
    expect(await node.outline('daily')).toEqual([
      '03-01T09:00 SKIPPED_MISSED',
      '03-02T09:00 SKIPPED_MISSED',
      '03-03T09:00 STARTED',
    ]);
    expect((await node.clients.sessions.getSession({ sessionId })).session.metadata).toEqual({ schedule: 'daily' });
  });
});

test.for([
  ['skipped', '2027-03-28', ['03-28T01:00 STARTED', '03-29T00:30 STARTED'], '2027-03-29T00:30Z'],
  ['repeated', '2027-10-31', ['10-31T00:30 STARTED', '11-01T01:30 STARTED'], '2027-11-01T01:30Z'],
])('02:30 in Berlin fires once on the night when it is %s', async ([, day, expected, nextNight]) => {
  setClock(`${day}T00:00Z`);
  const node = await start();
  await node.put('night', { cron: '30 2 * * *', timezone: 'Europe/Berlin' });
  setClock(`${day}T01:00Z`);
  await node.finished('night', 1);
  setClock(nextNight);
  await node.finished('night', 2);
  expect(await node.outline('night')).toEqual(expected);
});

test('an occurrence is skipped while an earlier run waits, and fires again once that has ended', async () => {
  const node = await start();
  await node.put('slow', { agent: 'asks' });
  for (const day of [1, 2]) {
    setClock(`2027-03-0${day}T09:00Z`);
    await expect.poll(() => node.history('slow'), WAIT).toHaveLength(day);
  }
  const [{ runId }] = await node.history('slow');
  await new Agent({ ...node.connection, onPermission: () => ({ approved: true }) }).attach(runId);
  setClock('2027-03-03T09:00Z');
  await expect
    .poll(() => node.outline('slow'), WAIT)
    .toEqual(['03-01T09:00 STARTED', '03-02T09:00 SKIPPED_OVERLAP', '03-03T09:00 STARTED']);
});

test('a pause outlasts a restart and misses nothing, and the config owns everything else', async () => {
  const first = await start({ schedules: { daily, dropped: daily } });
  await first.put('mine');
  await first.put('daily', { paused: true });
  expect(await codeOf(first.put('daily', { input: 'Other' }))).toBe('schedule_configured');
  expect(await codeOf(first.schedules.deleteSchedule({ name: 'daily' }))).toBe('schedule_configured');
  await first.close();
  await (await start({ storage: first.storage })).close();

  setClock('2027-03-05T12:00Z');
  const node = await start({ storage: first.storage, schedules: { daily } });
  expect((await node.schedules.listSchedules({})).schedules).toMatchObject([
    { name: 'daily', paused: true, configured: true, nextTimes: [] },
    { name: 'dropped', paused: true, nextTimes: [] },
    { name: 'mine', configured: false },
  ]);
  await node.put('daily', { paused: false });
  setClock('2027-03-06T09:00Z');
  await node.finished('daily', 1);
  expect(await node.outline('daily')).toEqual(['03-06T09:00 STARTED']);
});

test('a node with an older config costs a schedule neither its history nor its future', async () => {
  const first = await start({ schedules: { daily } });
  setClock('2027-03-01T09:00Z');
  await first.finished('daily', 1);
  await first.close();
  await (await start({ storage: first.storage, schedules: { other: daily } })).close();

  const node = await start({ storage: first.storage, schedules: { daily } });
  setClock('2027-03-02T09:00Z');
  await node.finished('daily', 2);
  await node.schedules.deleteSchedule({ name: 'other' });
  expect((await node.schedules.listSchedules({})).schedules).toMatchObject([{ name: 'daily', paused: false }]);
});

test('an occurrence whose agent is gone is recorded as failed, and starts no run', async () => {
  const first = await start();
  await first.put('orphan');
  await first.close();
  setClock('2027-03-01T09:00Z');
  const node = await start({ storage: first.storage, agents: {}, timing: { scheduleRetryMs: 0 } });
  await expect
    .poll(() => node.history('orphan'), WAIT)
    .toMatchObject([{ outcome: OccurrenceOutcome.FAILED, detail: expect.stringMatching(/^unknown_agent/) }]);
  expect((await node.clients.agents.listRuns({})).runs).toEqual([]);
});

test("a schedule's runs count against its tenant's limit, and one that is due waits for room", async () => {
  const stuck = { model: 'scripted', params: { script: [{ delayMs: 600_000 }] } };
  const node = await start({ agents: { ...agents, stuck }, limits: { runsPerTenant: 1 } });
  await node.put('hog', { agent: 'stuck', paused: true });
  await node.put('daily');
  const { runId } = (await node.schedules.triggerSchedule({ name: 'hog' })).occurrence;
  expect(await codeOf(node.schedules.triggerSchedule({ name: 'daily' }))).toBe('overloaded');
  setClock('2027-03-01T09:00Z');
  await node.clients.agents.abortRun({ runId });
  await node.finished('daily', 1);
});

test('triggers that race under one request id start one run, and the history is bounded and paged', async () => {
  const node = await start({ limits: { scheduleHistory: 3 } });
  await node.put('manual', { paused: true });
  const trigger = async (requestId) => (await node.schedules.triggerSchedule({ name: 'manual', requestId })).occurrence;
  const racers = await Promise.all(['a', 'a', 'a', 'a'].map(trigger));
  expect(new Set(racers.map(({ runId }) => runId)).size).toBe(1);
  expect((await node.clients.agents.listRuns({})).runs).toHaveLength(1);

  const later = [await trigger(''), await trigger(''), await trigger('')].reverse();
  const page = await node.schedules.getSchedule({ name: 'manual', pageSize: 2 });
  const rest = await node.schedules.getSchedule({ name: 'manual', pageToken: page.nextPageToken });
  expect([...page.history, ...rest.history]).toEqual(later);
});

test('a schedule that could never run is refused when set', async () => {
  const node = await start();
  const cases = [
    [{ cron: '61 * * * *' }, 'invalid_cron'],
    [{ cron: '0 0 30 2 *' }, 'invalid_cron'],
    [{ cron: '2030-01-01T00:00:00' }, 'invalid_cron'],
    [{ cron: '' }, 'invalid_cron'],
    [{ timezone: 'Mars/Olympus' }, 'invalid_timezone'],
    [{ agent: 'constructor' }, 'unknown_agent'],
    [{ input: ' ' }, 'empty_prompt'],
    [{ input: 'a\0' }, 'invalid_request'],
    [{ input: 'a'.repeat(300_000) }, 'limit_exceeded'],
    [{ name: 'a b' }, 'invalid_request'],
  ];
  for (const [fields, code] of cases) expect(await codeOf(node.put('bad', fields))).toBe(code);
  expect((await node.schedules.listSchedules({})).schedules).toEqual([]);
});
