import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { type Run, RunState } from '#proto';
import { PAGE_SIZE, useLiveList } from '../api/live-list.js';
import { api } from '../api/sign-in.js';
import { TextFilter, useParam } from '../ui/filter.js';
import { duration, msOf, number, tokensOf, usageText, words } from '../ui/format.js';
import { List } from '../ui/list.js';
import { Empty, Page } from '../ui/page.js';
import { RunStatus, runPath } from '../ui/status.js';
import { Time } from '../ui/time.js';

const states = [RunState.RUNNING, RunState.WAITING, RunState.QUEUED, RunState.DONE, RunState.FAILED];
const columns = ['State', 'Prompt', 'Agent or model', 'Steps', 'Tokens', 'Took', 'Started'];

export function RunsPage(): ReactNode {
  const [stateName, setStateName] = useParam('state');
  const sessionId = useParam('session')[0].trim();
  const state = states.find((other) => words(RunState[other]) === stateName);
  const list = useLiveList<Run>(
    ['runs', state, sessionId],
    ({ id }) => id,
    async (pageToken) => {
      const { runs, nextPageToken } = await api().agents.listRuns({ state, sessionId, pageSize: PAGE_SIZE, pageToken });
      return { items: runs, nextPageToken };
    },
  );
  const filters = (
    <>
      <fieldset className="segments" aria-label="State">
        {['', ...states.map((other) => words(RunState[other]))].map((name) => (
          <button type="button" key={name} aria-pressed={name === stateName} onClick={() => setStateName(name)}>
            {name || 'all'}
          </button>
        ))}
      </fieldset>
      <TextFilter name="session" label="Session id" />
    </>
  );
  const empty =
    state || sessionId ? (
      <Empty title="No run matches">
        <Link href="/runs">Clear the filters</Link>
      </Empty>
    ) : (
      <Empty title="No runs yet">
        <Link href="/try">Try an agent</Link>, or run <code>npx fenceline run "hi"</code>. Neither needs a key.
      </Empty>
    );
  return (
    <Page title="Runs" actions={filters}>
      <List key={`${state} ${sessionId}`} list={list} label="Runs" layout="runs" columns={columns} empty={empty}>
        {(run) => (
          <Link className="row" href={runPath(run)}>
            <RunStatus run={run} />
            <span className="name">{run.title || 'An attachment'}</span>
            <span>{run.agent || run.model}</span>
            <span>{number(run.steps)}</span>
            <span title={usageText(run.usage)}>{number(tokensOf(run.usage))}</span>
            <span>{duration(msOf(run.finishedAt) - msOf(run.createdAt))}</span>
            <Time at={run.createdAt} />
          </Link>
        )}
      </List>
    </Page>
  );
}
