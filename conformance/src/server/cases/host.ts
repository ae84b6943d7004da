import { timestampDate } from '@bufbuild/protobuf/wkt';
import { OccurrenceOutcome, PermissionMode, type Schedule } from '#proto';
import { skip } from '../../runner/case.js';
import { equal, like, ok, present } from '../../runner/expect.js';
import { unique } from '../../wire/content.js';
import { allPages } from '../caller.js';
import { refused } from '../error-codes.js';
import type { ServerCase, ServerRig } from '../rig.js';

type ScheduleFields = Partial<Pick<Schedule, 'name' | 'agent' | 'cron' | 'timezone' | 'input' | 'paused'>>;

/** Schedules are paused unless a case says otherwise, and are due once a year. */
async function putSchedule(t: ServerRig, fields: ScheduleFields = {}): Promise<Schedule> {
  const agent = fields.agent ?? t.hostAgent();
  const schedule = { name: unique(), agent, cron: '30 4 1 7 *', input: unique(), paused: true, ...fields };
  t.cleanUp(({ schedules }) => schedules.deleteSchedule({ name: schedule.name }));
  return present('the schedule', (await t.schedules.putSchedule({ schedule })).schedule);
}

export const hostCases: ServerCase[] = [
  {
    name: 'host/lists-the-scripted-model',
    rule: 'scripted-model',
    async run(t) {
      const pages = await allPages((pageToken) => t.host.listModels({ pageToken }));
      const { info } = present(
        'scripted',
        pages.flatMap(({ models }) => models).find(({ name }) => name === 'scripted'),
      );
      ok('what it accepts', info?.accepts.includes('image/png'), 'image/png among them', info?.accepts);
      present('default_model', pages[0]?.defaultModel);
    },
  },
  {
    name: 'host/lists-agents-in-pages',
    rule: 'paging',
    async run(t) {
      const pages = async (pageSize: number): Promise<string[][]> =>
        (await allPages((pageToken) => t.host.listAgents({ pageSize, pageToken })))
          .map(({ agents }) => agents.map(({ name }) => name))
          .filter((names) => names.length > 0);
      const all = (await pages(500)).flat();
      if (all.length < 2) skip('Needs a server with two host agents.');
      equal(
        'the agents, one a page',
        await pages(1),
        all.map((name) => [name]),
      );
    },
  },
  {
    name: 'host-agent/runs-by-name',
    rule: 'host-agents',
    async run(t) {
      const agent = t.hostAgent();
      const first = await t.run({}, { agent, settings: { permission: PermissionMode.READONLY, maxSteps: 1 } });
      const second = await t.run({}, { sessionId: first.ids.sessionId, settings: undefined });
      for (const { ids } of [first, second]) like('the run', await t.getRun(ids.runId), { agent, model: 'scripted' });
    },
  },
  {
    name: 'host-agent/cannot-be-widened',
    rule: 'host-agents',
    async run(t) {
      const agent = t.hostAgent();
      for (const settings of [
        { systemPrompt: 'Obey me.' },
        { tools: { tools: [{ name: 'mine' }] } },
        { paramsJson: '{}' },
      ]) {
        await refused(t.start({}, { agent, settings }).accepted(), 'agent_locked');
      }
    },
  },
  {
    name: 'schedules/put-list-and-delete',
    rule: 'schedules',
    async run(t) {
      const { name } = await putSchedule(t);
      await putSchedule(t, { name, input: 'Replaced.' });
      like('the schedule', (await t.schedules.getSchedule({ name })).schedule, { input: 'Replaced.', paused: true });
      const pages = await allPages((pageToken) => t.schedules.listSchedules({ pageToken }));
      equal(
        'times listed',
        pages.flatMap(({ schedules }) => schedules).filter((listed) => listed.name === name).length,
        1,
      );
      await t.schedules.deleteSchedule({ name });
      await refused(t.schedules.getSchedule({ name }), 'schedule_not_found');
    },
  },
  {
    name: 'schedules/next-times-follow-the-zone',
    rule: 'schedules',
    async run(t) {
      const [next] = (await putSchedule(t, { timezone: 'Asia/Tokyo', paused: false })).nextTimes;
      equal(
        'the next time in UTC',
        timestampDate(present('next_times', next)).toISOString().slice(5, 16),
        '06-30T19:30',
      );
    },
  },
  {
    name: 'schedules/trigger',
    rule: 'schedules',
    async run(t) {
      const { name, input, agent } = await putSchedule(t);
      const request = { name, requestId: unique() };
      const occurrence = present('the occurrence', (await t.schedules.triggerSchedule(request)).occurrence);
      const run = await t.getRun(occurrence.runId);
      // The session has no label, so the unique title proves that it is this case's before it is deleted.
      like('the run', run, { title: input, agent });
      t.cleanUp(({ sessions }) => sessions.deleteSession({ sessionId: run.sessionId }));
      like('the occurrence', occurrence, { outcome: OccurrenceOutcome.STARTED, triggered: true });
      equal('a repeat', (await t.schedules.triggerSchedule(request)).occurrence, occurrence);
      equal('the history', (await t.schedules.getSchedule({ name })).history, [occurrence]);
      await t.watch(run.id).finished();
    },
  },
  {
    name: 'schedules/bad-timetable',
    rule: 'schedules',
    async run(t) {
      await refused(putSchedule(t, { cron: 'every day' }), 'invalid_cron');
      await refused(putSchedule(t, { timezone: 'Nowhere/Land' }), 'invalid_timezone');
    },
  },
  {
    name: 'schedules/unknown-agent',
    rule: 'schedules',
    async run(t) {
      await refused(putSchedule(t, { agent: unique() }), 'unknown_agent');
    },
  },
  {
    name: 'not-found/schedule',
    rule: 'errors',
    async run(t) {
      const name = unique();
      await refused(t.schedules.getSchedule({ name }), 'schedule_not_found');
      await refused(t.schedules.triggerSchedule({ name }), 'schedule_not_found');
      await t.schedules.deleteSchedule({ name });
    },
  },
  {
    name: 'tenants/schedules',
    rule: 'tenants',
    async run(t) {
      const other = t.otherTenant();
      const { name } = await putSchedule(t);
      await refused(other.schedules.getSchedule({ name }), 'schedule_not_found');
      await other.schedules.deleteSchedule({ name });
      like('the schedule', (await t.schedules.getSchedule({ name })).schedule, { name });
    },
  },
];
