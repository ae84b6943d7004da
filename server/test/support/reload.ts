import { createHash } from 'node:crypto';
import type { Entry } from '#log';
import { fold, foldEntry } from '../../src/loop/fold.js';
import { Renderer } from '../../src/loop/render.js';
import { emptySession } from '../../src/loop/state.js';

/** The state that a node which loads a log of these entries has. Like a node, it starts at the last checkpoint. */
export function reload(entries: readonly Entry[]) {
  const head = (entries.at(-1)?.base ?? 1) - 1;
  return entries.slice(head).reduce(foldEntry, { ...emptySession, head });
}

/** For each model request in a log: the hash that was recorded live, and that of the bytes a fresh load renders. */
export function* requestsOnReload(entries: readonly Entry[]) {
  for (const [i, { records, atMs }] of entries.entries()) {
    if (!records.some(({ kind }) => kind.case === 'attemptStarted')) continue;
    let state = reload(entries.slice(0, i));
    for (const record of records) {
      if (record.kind.case === 'attemptStarted') {
        const { sha256, summarizes } = record.kind.value;
        const rendering = new Renderer().render(state, summarizes);
        const reloaded = createHash('sha256').update(rendering.bytes()).digest('hex');
        yield { live: Buffer.from(sha256).toString('hex'), reloaded, prompt: rendering.prompt };
      }
      state = fold(state, record, atMs);
    }
  }
}
