import { type ReactNode, useEffect, useRef } from 'react';
import { ConfigError, FencelineError } from '#client';

interface PageProps {
  readonly title: string;
  /** Beside the title. */
  readonly about?: ReactNode;
  readonly actions?: ReactNode;
  readonly children?: ReactNode;
}

export function Page({ title, about, actions, children }: PageProps): ReactNode {
  const heading = useRef<HTMLHeadingElement>(null);
  // As after a page load, the keyboard and a screen reader start at the top of a new page.
  useEffect(() => {
    if (!document.activeElement?.closest('main')) heading.current?.focus();
  }, []);
  useEffect(() => {
    document.title = `${title} · Fenceline`;
  }, [title]);
  return (
    <>
      <div className="page-head">
        <div className="page-title">
          <h1 ref={heading} tabIndex={-1}>
            {title}
          </h1>
          {about && <div className="facts">{about}</div>}
        </div>
        {actions && <div className="actions">{actions}</div>}
      </div>
      {children}
    </>
  );
}

export function Empty({ title, children }: { title: string; children?: ReactNode }): ReactNode {
  return (
    <div className="empty">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

const advice: Record<string, string> = {
  unreachable: 'Check that the server is running, then try again.',
  forbidden: 'Sign in with a token of scope run or admin.',
  session_not_found: 'It may have been deleted, or belong to another tenant.',
  call_not_pending: 'Someone else may have answered it.',
};

export function Problem({ error }: { error?: unknown }): ReactNode {
  if (!error) return null;
  const { code, message } = error instanceof ConfigError ? error : FencelineError.from(error);
  return (
    <p className="problem" role="alert">
      {message.replace(/\.?$/, '.')} {advice[code]}
    </p>
  );
}

/** What stands in for data that has not come. */
export function Pending({ error }: { error: unknown }): ReactNode {
  return <div className="empty">{error ? <Problem error={error} /> : <p className="loading">Loading…</p>}</div>;
}
