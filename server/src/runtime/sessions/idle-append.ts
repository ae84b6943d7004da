import { create } from '@bufbuild/protobuf';
import { EntrySchema } from '#log';
import type { Draft } from '../../loop/draft.js';
import { artifactsOf } from '../../loop/records.js';
import type { SessionState } from '../../loop/state.js';
import type { Append } from '../../store/append.js';

/** The append of a draft that leaves a session without a run, and so needs no driver. */
export function idleAppend(
  { key, tenant, id }: Pick<Append, 'key' | 'tenant' | 'id'>,
  { head, epoch }: SessionState,
  { state, records, atMs, endsTurn }: Draft,
): Append {
  const entry = create(EntrySchema, { writeId: Math.random(), atMs, epoch, base: state.base, records });
  const row = { agent: state.pin?.agent ?? '', turns: state.turns };
  return { key, tenant, id, head, epoch, entry, ...row, endsTurn, runs: [], ...artifactsOf(records) };
}
