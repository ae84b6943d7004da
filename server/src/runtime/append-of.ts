import type { Draft } from '../loop/draft.js';
import { artifactsOf } from '../loop/records.js';
import type { Append, RequestIdentity } from '../store/append.js';
import type { Custody } from './custody.js';

export type SessionIdentity = Pick<Append, 'key' | 'tenant' | 'id'>;

/** What a draft's inputs add to its append. */
export interface AppendOptions {
  /** Of the run that the draft starts. */
  readonly request?: RequestIdentity;
  /** Of the session, if the draft creates it. */
  readonly metadata?: Readonly<Record<string, string>>;
}

/** The write that commits a draft. Without a custody it leaves the session idle. */
export function appendOf(
  { key, tenant, id }: SessionIdentity,
  draft: Draft,
  options?: AppendOptions,
  { epoch, owner, wakeAtMs }: Custody = { epoch: draft.before.epoch },
): Append {
  const { before, state, records, atMs, endsTurn } = draft;
  const requested = (turn: number): RequestIdentity | undefined => (turn > before.turns ? options?.request : undefined);
  return {
    key,
    tenant,
    id,
    head: before.head,
    epoch: before.epoch,
    entry: { $typeName: 'fenceline.log.v1.Entry', writeId: Math.random(), atMs, epoch, base: state.base, records },
    owner,
    wakeAtMs,
    agent: state.pin?.agent ?? '',
    turns: state.turns,
    activeTurn: state.run?.turn,
    endsTurn,
    metadata: options?.metadata,
    runs: draft.changedRuns().map(({ run, firstSeq }) => ({ run, firstSeq, request: requested(run.turn) })),
    ...artifactsOf(records),
  };
}
