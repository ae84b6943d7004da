import { type ReactNode, useState } from 'react';
import { IfBusy } from '#proto';
import { type Draft, startRun } from '../api/start-run.js';
import { labelsText } from '../pages/sessions.js';
import { Composer } from '../ui/composer.js';
import { useParam } from '../ui/filter.js';
import { counted } from '../ui/format.js';
import { Empty, Page, Pending } from '../ui/page.js';
import { SessionActions } from './actions.js';
import { Conversation } from './conversation.js';
import { useOverview } from './overview.js';
import { Timeline } from './timeline.js';

export function SessionPage({ id }: { id: string }): ReactNode {
  const { data: overview, error } = useOverview(id);
  const [turn, setTurn] = useParam('turn');
  const [view, setView] = useParam('view');
  const [sent, setSent] = useState(0);
  if (!overview || error) {
    return (
      <Page title="Session">
        <Pending error={error} />
      </Page>
    );
  }
  const { session, runs, firstOpenTurn } = overview;
  const [first] = runs.values();
  const timed = runs.get(Number(turn)) ?? runs.get(firstOpenTurn) ?? runs.get(firstOpenTurn - 1);
  const labels = labelsText(session);
  const about = (
    <>
      {session.agent && <span>{session.agent}</span>}
      <span>{session.settings?.model}</span>
      <span>{counted(session.turns, 'turn')}</span>
      {labels && <span>{labels}</span>}
      <code>{id}</code>
    </>
  );
  async function send(draft: Draft): Promise<void> {
    await startRun(draft, { sessionId: id, ifBusy: IfBusy.QUEUE });
    setTurn('');
    setSent(sent + 1);
  }
  return (
    <Page title={first?.title || 'Session'} about={about} actions={<SessionActions sessionId={id} />}>
      <fieldset className="segments panes-switch" aria-label="View">
        {['', 'timeline'].map((name) => (
          <button type="button" key={name} aria-pressed={name === view} onClick={() => setView(name)}>
            {name || 'conversation'}
          </button>
        ))}
      </fieldset>
      <div className="panes" data-view={view}>
        <div className="chat">
          <Conversation overview={overview} linkedTurn={Number(turn)} sent={sent} />
          <Composer
            send={send}
            focused={history.state === 'chatting'}
            verb={runs.has(firstOpenTurn) ? 'Queue' : 'Send'}
          />
        </div>
        <section className="timeline" aria-label="Timeline">
          {timed ? (
            <Timeline key={timed.id} runId={timed.id} />
          ) : (
            <Empty title="No timeline yet">The steps of this session's next run will show here.</Empty>
          )}
        </section>
      </div>
    </Page>
  );
}
