import type { ReactNode } from 'react';
import { Link } from 'wouter';
import type { Schedule } from '#proto';
import { PAGE_SIZE, useLiveList } from '../api/live-list.js';
import { api } from '../api/sign-in.js';
import { List } from '../ui/list.js';
import { Empty, Page } from '../ui/page.js';
import { Status } from '../ui/status.js';
import { Time } from '../ui/time.js';

const columns = ['State', 'Schedule', 'Agent', 'Timetable', 'Next, your time'];

export function ScheduleStatus({ schedule }: { schedule: Schedule }): ReactNode {
  return schedule.paused ? <Status tone="plain">paused</Status> : <Status tone="good">on</Status>;
}

export function Timetable({ schedule }: { schedule: Schedule }): ReactNode {
  return (
    <span>
      <code>{schedule.cron}</code> {schedule.timezone || 'UTC'}
    </span>
  );
}

export function SchedulesPage(): ReactNode {
  const list = useLiveList<Schedule>(
    ['schedules'],
    ({ name }) => name,
    async (pageToken) => {
      const page = await api().schedules.listSchedules({ pageSize: PAGE_SIZE, pageToken });
      return { items: page.schedules, nextPageToken: page.nextPageToken };
    },
  );
  const empty = (
    <Empty title="No schedules yet">
      A schedule runs a host agent on a timetable. Add one under <code>schedules</code> in the config file, or call{' '}
      <code>PutSchedule</code>.
    </Empty>
  );
  return (
    <Page title="Schedules">
      <List list={list} label="Schedules" layout="schedules" columns={columns} empty={empty}>
        {(schedule) => (
          <Link className="row" href={`/schedules/${schedule.name}`}>
            <ScheduleStatus schedule={schedule} />
            <span className="name">{schedule.name}</span>
            <span>{schedule.agent}</span>
            <Timetable schedule={schedule} />
            <span>{!schedule.paused && <Time at={schedule.nextTimes[0]} />}</span>
          </Link>
        )}
      </List>
    </Page>
  );
}
