import { memo, type ReactNode, useState } from 'react';
import { Code } from '../ui/code.js';
import { exactJson, outputText } from '../ui/exact-json.js';
import { words } from '../ui/format.js';
import { Markdown } from '../ui/markdown.js';
import { Status } from '../ui/status.js';
import { AttachmentView, DownloadButton } from './attachment.js';
import type { Row, ToolOutcome } from './rows.js';

const PREVIEW_CHARS = 200;

interface RowProps<R = Row> {
  readonly row: R;
  /** The keys of the rows that the reader has unfolded. */
  readonly opened: Set<string>;
}

export const RowView = memo(({ row, opened }: RowProps): ReactNode => {
  switch (row.kind) {
    case 'user':
      return <div className="bubble verbatim">{row.text}</div>;
    case 'text':
      return <Markdown text={row.text} />;
    case 'thinking':
    case 'note':
      return (
        <Fold
          row={row}
          opened={opened}
          label={row.kind === 'note' ? 'Note to the model' : 'Thinking'}
          preview={row.text}
        >
          {() => <p className="verbatim muted">{row.text}</p>}
        </Fold>
      );
    case 'hosted':
      return <p className="muted">The provider ran a tool of its own ({row.text}).</p>;
    case 'attachment':
      return <AttachmentView attachment={row.attachment} />;
    case 'tool':
      return <ToolCall row={row} opened={opened} />;
    default:
      return null;
  }
});

interface FoldProps extends RowProps {
  readonly label: ReactNode;
  readonly preview: string;
  readonly status?: ReactNode;
  /** Called only while it is open. */
  children(): ReactNode;
}

function Fold({ row, opened, label, preview, status, children }: FoldProps): ReactNode {
  const [open, setOpen] = useState(opened.has(row.key));
  const toggle = (now: boolean): void => {
    opened[now ? 'add' : 'delete'](row.key);
    setOpen(now);
  };
  return (
    <details className="fold" open={open} onToggle={(event) => toggle(event.currentTarget.open)}>
      <summary>
        <strong>{label}</strong>
        <span className="preview">{!open && preview.slice(0, PREVIEW_CHARS)}</span>
        {status}
      </summary>
      {open && <div className="fold-body">{children()}</div>}
    </details>
  );
}

function ToolCall({ row, opened }: RowProps<Row & { kind: 'tool' }>): ReactNode {
  const { tool, inputJson, result } = row;
  const { outcome, fullOutput, attachments = [] } = result ?? {};
  return (
    <>
      <Fold row={row} opened={opened} label={tool} preview={inputJson} status={<ToolStatus result={result} />}>
        {() => (
          <>
            <span className="caption">Input</span>
            <Code label="Input" text={exactJson(inputJson)} />
            {outcome?.case && <span className="caption">{outcome.case === 'error' ? 'Error' : 'Output'}</span>}
            {outcome?.case === 'outputJson' && <Code label="Output" text={outputText(outcome.value)} />}
            {outcome?.case === 'error' && <Code label="Error" text={outcome.value.message} />}
            {fullOutput && <DownloadButton artifact={fullOutput} name={`${tool}-output.json`} />}
          </>
        )}
      </Fold>
      {[...attachments.entries()].map(([position, attachment]) => (
        <AttachmentView key={position} attachment={attachment} />
      ))}
    </>
  );
}

function ToolStatus({ result }: { result?: ToolOutcome }): ReactNode {
  if (!result) return <Status tone="plain">pending</Status>;
  const { outcome } = result;
  if (outcome.case !== 'error') return <Status tone="good">ok</Status>;
  return <Status tone="bad">{words(outcome.value.code)}</Status>;
}
