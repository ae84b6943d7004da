import type { ReactNode } from 'react';
import { Link, Redirect, Route, Switch, useLocation } from 'wouter';
import { reachable } from './api/queries.js';
import { account, signOut } from './api/sign-in.js';
import { useStore } from './api/store.js';
import { ApprovalsPage, useApprovalCount } from './pages/approvals.js';
import { RunsPage } from './pages/runs.js';
import { SchedulePage } from './pages/schedule.js';
import { SchedulesPage } from './pages/schedules.js';
import { SessionsPage } from './pages/sessions.js';
import { SignInPage } from './pages/sign-in.js';
import { TryPage } from './pages/try.js';
import { SessionPage } from './session/page.js';
import { Empty, Page } from './ui/page.js';
import { ThemeButton } from './ui/theme.js';

export function App(): ReactNode {
  const { token, notice } = useStore(account);
  const online = useStore(reachable);
  if (!token) return <SignInPage notice={notice} />;
  return (
    <div className="app" key={token}>
      <Navigation />
      <main>
        <div role="status">{!online && <p className="banner">The server is not answering. Reconnecting…</p>}</div>
        <Switch>
          <Route path="/runs" component={RunsPage} />
          <Route path="/sessions" component={SessionsPage} />
          <Route path="/sessions/:id">{({ id }) => <SessionPage key={id} id={id} />}</Route>
          <Route path="/approvals" component={ApprovalsPage} />
          <Route path="/schedules" component={SchedulesPage} />
          <Route path="/schedules/:name">{({ name }) => <SchedulePage key={name} name={name} />}</Route>
          <Route path="/try" component={TryPage} />
          <Route path="/">
            <Redirect to="/runs" replace />
          </Route>
          <Page title="Not found">
            <Empty title="There is no such page">
              <Link href="/runs">Go to the runs</Link>
            </Empty>
          </Page>
        </Switch>
      </main>
    </div>
  );
}

function Navigation(): ReactNode {
  const [location] = useLocation();
  const waiting = useApprovalCount();
  const link = (href: string, label: ReactNode): ReactNode => (
    <Link href={href} aria-current={location.startsWith(href) ? 'page' : undefined}>
      {label}
    </Link>
  );
  return (
    <header className="top">
      <span className="brand">
        <img src="/console/icon.svg" alt="" /> Fenceline
      </span>
      <nav aria-label="Main">
        {link('/runs', 'Runs')}
        {link('/sessions', 'Sessions')}
        {link('/approvals', <>Approvals {waiting && <span className="count">{waiting}</span>}</>)}
        {link('/schedules', 'Schedules')}
        {link('/try', 'Try')}
      </nav>
      <div className="actions">
        <ThemeButton />
        <button type="button" className="quiet" onClick={signOut}>
          Sign out
        </button>
      </div>
    </header>
  );
}
