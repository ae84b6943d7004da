import { useMutation, useQuery } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { v4 as uuid } from 'uuid';
import { Link } from 'wouter';
import { type Occurrence, OccurrenceOutcome, type Schedule } from '#proto';
import { PAGE_SIZE, useLiveList } from '../api/live-list.js';
import { live, POLL_MS } from '../api/queries.js';
import { api } from '../api/sign-in.js';
import { msOf, words } from '../ui/format.js';
import { List } from '../ui/list.js';
import { Empty, Page, Pending, Problem } from '../ui/page.js';
import { RunStatus, runPath, Status } from '../ui/status.js';
import { Time } from '../ui/time.js';
import { ScheduleStatus, Timetable } from './schedules.js';

const readSchedule = async (name: string): Promise<Schedule | undefined> =>
  (await api().schedules.getSchedule({ name, pageSize: 1 })).schedule;

export function SchedulePage({ name }: { name: string }): ReactNode {
  const { data: schedule, error } = useQuery({ ...live('schedule', name), queryFn: () => readSchedule(name) });
  const pause = useMutation({
    // A put replaces the whole schedule, so it starts from the newest one.
    async mutationFn(paused: boolean) {
      const newest = await readSchedule(name);
      await api().schedules.putSchedule({ schedule: newest && { ...newest, paused } });
    },
  });
  const trigger = useMutation({ mutationFn: () => api().schedules.triggerSchedule({ name, requestId: uuid() }) });
  if (!schedule || error) {
    return (
      <Page title={name}>
        <Pending error={error} />
      </Page>
    );
  }
  const { paused, agent, input, nextTimes } = schedule;
  const about = (
    <>
      <ScheduleStatus schedule={schedule} />
      <span>{agent}</span>
      <Timetable schedule={schedule} />
    </>
  );
  const actions = (
    <>
      <button type="button" disabled={pause.isPending} onClick={() => pause.mutate(!paused)}>
        {paused ? 'Resume' : 'Pause'}
      </button>
      <button type="button" className="primary" disabled={trigger.isPending} onClick={() => trigger.mutate()}>
        Run now
      </button>
    </>
  );
  return (
    <Page title={name} about={about} actions={actions}>
      <Problem error={pause.error ?? trigger.error} />
      <dl className="details">
        <dt>Prompt</dt>
        <dd className="verbatim">{input}</dd>
        <dt>Next, your time</dt>
        <dd className="facts">
          {paused ? 'None while it is paused' : nextTimes.map((at) => <Time key={msOf(at)} at={at} />)}
        </dd>
      </dl>
      <History name={name} />
    </Page>
  );
}

function History({ name }: { name: string }): ReactNode {
  const list = useLiveList<Occurrence>(
    ['occurrences', name],
    ({ dueAt, runId, triggered }) => `${msOf(dueAt)} ${runId} ${triggered}`,
    async (pageToken) => {
      const page = await api().schedules.getSchedule({ name, pageSize: PAGE_SIZE, pageToken });
      return { items: page.history, nextPageToken: page.nextPageToken };
    },
  );
  const empty = <Empty title="It has not run yet">“Run now” starts it, even while it is paused.</Empty>;
  return (
    <List list={list} label="History" layout="history" columns={['Outcome', 'Cause', 'Due']} empty={empty}>
      {(occurrence) => <OccurrenceRow occurrence={occurrence} />}
    </List>
  );
}

function OccurrenceRow({ occurrence }: { occurrence: Occurrence }): ReactNode {
  const { outcome, runId, triggered, detail, dueAt } = occurrence;
  const { data, error } = useQuery({
    queryKey: ['run', runId],
    queryFn: () => api().agents.getRun({ runId }),
    enabled: runId !== '',
    refetchInterval: ({ state }) => !state.error && !state.data?.run?.finishedAt && POLL_MS,
  });
  const run = data?.run;
  const tone = outcome === OccurrenceOutcome.FAILED ? 'bad' : 'plain';
  const cells = (
    <>
      {run ? <RunStatus run={run} /> : <Status tone={tone}>{words(OccurrenceOutcome[outcome])}</Status>}
      <span className="name">
        {detail || (triggered ? 'Triggered' : 'On schedule')}
        {error && '; its run is gone'}
      </span>
      <Time at={dueAt} />
    </>
  );
  if (!run) return <div className="row">{cells}</div>;
  return (
    <Link className="row" href={runPath(run)}>
      {cells}
    </Link>
  );
}
