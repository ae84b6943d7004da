import type { ReactNode } from 'react';
import { Link } from 'wouter';
import type { Session } from '#proto';
import { PAGE_SIZE, useLiveList } from '../api/live-list.js';
import { api } from '../api/sign-in.js';
import { TextFilter, useParam } from '../ui/filter.js';
import { number } from '../ui/format.js';
import { List } from '../ui/list.js';
import { Empty, Page } from '../ui/page.js';
import { Status } from '../ui/status.js';
import { Time } from '../ui/time.js';

const columns = ['State', 'Session', 'Agent', 'Labels', 'Turns', 'Updated'];

export const labelsText = ({ metadata }: Session): string =>
  Object.entries(metadata)
    .map((label) => label.join('='))
    .join(', ');

function parseLabels(text: string): Record<string, string> {
  const labels = [...text.matchAll(/([^=,]+)=([^,]*)/g)];
  return Object.fromEntries(labels.map(([, key = '', value = '']) => [key.trim(), value.trim()]));
}

export function SessionsPage(): ReactNode {
  const [labels] = useParam('labels');
  const metadata = parseLabels(labels);
  const list = useLiveList<Session>(
    ['sessions', metadata],
    ({ id }) => id,
    async (pageToken) => {
      const page = await api().sessions.listSessions({ metadata, pageSize: PAGE_SIZE, pageToken });
      return { items: page.sessions, nextPageToken: page.nextPageToken };
    },
  );
  const empty = labels ? (
    <Empty title="No session has these labels">
      <Link href="/sessions">Clear the filter</Link>
    </Empty>
  ) : (
    <Empty title="No sessions yet">
      Every conversation is kept here. <Link href="/try">Start one</Link>.
    </Empty>
  );
  return (
    <Page title="Sessions" actions={<TextFilter name="labels" label="Labels, as key=value" />}>
      <List key={labels} list={list} label="Sessions" layout="sessions" columns={columns} empty={empty}>
        {(session) => (
          <Link className="row" href={`/sessions/${session.id}`}>
            {session.activeRunId ? <Status tone="busy">active</Status> : <Status tone="plain">idle</Status>}
            <code className="name">{session.id}</code>
            <span>{session.agent}</span>
            <span>{labelsText(session)}</span>
            <span>{number(session.turns)}</span>
            <Time at={session.updatedAt} />
          </Link>
        )}
      </List>
    </Page>
  );
}
