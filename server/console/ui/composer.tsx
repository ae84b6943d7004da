import { useMutation } from '@tanstack/react-query';
import { type ReactNode, useEffect, useRef, useState } from 'react';
import { v4 as uuid } from 'uuid';
import type { Draft } from '../api/start-run.js';
import { Problem } from './page.js';

const blank = (): Draft => ({ requestId: uuid(), prompt: '', files: [] });

interface ComposerProps {
  send(draft: Draft): Promise<unknown>;
  /** The button's text. */
  readonly verb?: string;
  readonly focused?: boolean;
}

/** Enter sends and Shift+Enter breaks the line. A message that could not be sent stays in the box. */
export function Composer({ send, verb = 'Send', focused }: ComposerProps): ReactNode {
  const [draft, setDraft] = useState(blank);
  const picker = useRef<HTMLInputElement>(null);
  const box = useRef<HTMLTextAreaElement>(null);
  useEffect(() => {
    if (focused) box.current?.focus();
  }, [focused]);
  const edit = (change: Partial<Draft>): void => setDraft({ ...draft, ...change, requestId: uuid() });
  const sending = useMutation({ mutationFn: send, onSuccess: () => setDraft(blank()) });
  const ready = !sending.isPending && (draft.prompt.trim() !== '' || draft.files.length > 0);
  const submit = (event: { preventDefault(): void }): void => {
    event.preventDefault();
    if (ready) sending.mutate(draft);
  };
  return (
    <form className="composer" onSubmit={submit}>
      <Problem error={sending.error} />
      {draft.files.length > 0 && (
        <button type="button" className="quiet" onClick={() => edit({ files: [] })}>
          Remove {draft.files.map(({ name }) => name).join(', ')}
        </button>
      )}
      <div className="composer-box">
        <textarea
          ref={box}
          aria-label="Message"
          placeholder="Write a message"
          rows={1}
          value={draft.prompt}
          readOnly={sending.isPending}
          onChange={(event) => edit({ prompt: event.target.value })}
          onKeyDown={(event) => {
            if (event.key === 'Enter' && !event.shiftKey && !event.nativeEvent.isComposing) submit(event);
          }}
        />
        <input
          ref={picker}
          type="file"
          multiple
          hidden
          onChange={({ target }) => {
            edit({ files: [...draft.files, ...(target.files ?? [])] });
            target.value = '';
          }}
        />
        <button type="button" className="quiet" onClick={() => picker.current?.click()}>
          Attach
        </button>
        <button type="submit" className="primary" disabled={!ready}>
          {verb}
        </button>
      </div>
    </form>
  );
}
