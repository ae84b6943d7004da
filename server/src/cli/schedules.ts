import { connect } from '#client';
import { type Occurrence, OccurrenceOutcome, OccurrenceSchema, type Schedule, ScheduleSchema } from '#proto';
import { json, prose } from '../printable.js';
import { type ClientOptions, type Columns, collect, printJson, printList, time, word } from './listing.js';
import { note, print } from './terminal.js';

const scheduleColumns: Columns<Schedule> = {
  SCHEDULE: (schedule) => schedule.name,
  AGENT: (schedule) => schedule.agent,
  CRON: (schedule) => schedule.cron,
  ZONE: (schedule) => schedule.timezone,
  NEXT: (schedule) => (schedule.paused ? 'paused' : time(schedule.nextTimes[0])),
  FROM: (schedule) => (schedule.configured ? 'config' : 'api'),
};

const occurrenceColumns: Columns<Occurrence> = {
  DUE: (occurrence) => time(occurrence.dueAt),
  OUTCOME: (occurrence) => (occurrence.triggered ? 'triggered' : word(OccurrenceOutcome, occurrence.outcome)),
  RUN: (occurrence) => occurrence.runId,
  DETAIL: (occurrence) => occurrence.detail,
};

export async function listSchedules(options: ClientOptions): Promise<void> {
  const { schedules } = connect(options);
  const found = await collect(
    options,
    (page) => schedules.listSchedules(page),
    (page) => page.schedules,
  );
  printList(options, ScheduleSchema, found, scheduleColumns);
}

export async function showSchedule(name: string, options: ClientOptions): Promise<void> {
  const schedule = await getSchedule(name, options);
  if (options.json) return printJson(ScheduleSchema, schedule);
  printList(options, ScheduleSchema, [schedule], scheduleColumns);
  print(`\nInput: ${prose(schedule.input)}\nNext:  ${schedule.nextTimes.map(time).join('\n       ') || '-'}`);
}

export async function showHistory(name: string, options: ClientOptions): Promise<void> {
  const { schedules } = connect(options);
  const history = await collect(
    options,
    (page) => schedules.getSchedule({ name, ...page }),
    (page) => page.history,
  );
  printList(options, OccurrenceSchema, history, occurrenceColumns);
}

type Fields = Pick<Schedule, 'agent' | 'cron' | 'input'> & Partial<Pick<Schedule, 'timezone' | 'paused'>>;

export async function putSchedule(name: string, options: ClientOptions & Fields): Promise<void> {
  const { agent, cron, timezone, input, paused } = options;
  const request = { schedule: { name, agent, cron, timezone, input, paused } };
  const { schedule } = await connect(options).schedules.putSchedule(request);
  printList(options, ScheduleSchema, schedule ? [schedule] : [], scheduleColumns);
}

export async function setPaused(name: string, paused: boolean, options: ClientOptions): Promise<void> {
  await putSchedule(name, { ...(await getSchedule(name, options)), ...options, paused });
}

export async function triggerSchedule(name: string, options: ClientOptions): Promise<void> {
  const { occurrence } = await connect(options).schedules.triggerSchedule({ name });
  if (!occurrence) throw new Error('The server sent no occurrence');
  if (options.json) printJson(OccurrenceSchema, occurrence);
  else print(occurrence.runId);
}

export async function deleteSchedule(name: string, options: ClientOptions): Promise<void> {
  // A mistyped name must not look like a deletion.
  await getSchedule(name, options);
  await connect(options).schedules.deleteSchedule({ name });
  if (options.json) print(json({ name }));
  else note(`Deleted ${name}.`);
}

async function getSchedule(name: string, options: ClientOptions): Promise<Schedule> {
  const { schedule } = await connect(options).schedules.getSchedule({ name, pageSize: 1 });
  if (!schedule) throw new Error('The server sent no schedule');
  return schedule;
}
