import { v7 as timeOrderedUuid } from 'uuid';
import type { Entry } from '#log';
import { quote, Refusal } from '../errors.js';
import { foldEntry } from '../loop/fold.js';
import { emptySession, type SessionState } from '../loop/state.js';
import { type Append, LOG_FORMAT } from '../store/append.js';
import { type Database, untilAvailable } from '../store/database.js';
import { findSession, type SessionRow, scanEntries } from '../store/entries.js';

/** Enough for a stream that keeps up; one that lags reads the database. */
const RECENT_ENTRIES = 4;

/** This node's view of one session: committed state only, though possibly not the latest. */
export class SessionLog {
  /** Changes if the session is deleted. Until the session exists, it is the key that it would get. */
  key = timeOrderedUuid();
  state: SessionState = emptySession;
  owner?: string;
  wakeAtMs?: number;
  private recent: Entry[] = [];

  constructor(
    private readonly database: Database,
    readonly tenant: string,
    readonly id: string,
  ) {}

  get exists(): boolean {
    return this.state.head > 0;
  }

  recentEntry(seq: number): Entry | undefined {
    return this.recent[this.recent.length - 1 - (this.state.head - seq)];
  }

  /** Takes in an append of this node's, and the state that its draft gave. */
  accept({ entry, owner, wakeAtMs }: Append, drafted: SessionState): void {
    this.state = { ...drafted, head: this.state.head + 1, epoch: entry.epoch };
    this.owner = owner;
    this.wakeAtMs = wakeAtMs;
    remember(this.recent, entry);
  }

  refresh(): Promise<void> {
    return untilAvailable(this.database, () => this.read());
  }

  private async read(): Promise<void> {
    const row = await findSession(this.database, this.tenant, this.id);
    if (!row) return this.forget();
    checkFormat(row, this.id);
    const continues = row.key === this.key && this.state.head >= row.base - 1;
    let state = continues ? this.state : { ...emptySession, head: row.base - 1 };
    const recent = continues ? [...this.recent] : [];
    for await (const { entry } of scanEntries(this.database, row.key, { first: state.head + 1, last: row.head })) {
      state = foldEntry(state, entry);
      remember(recent, entry);
    }
    if (state.head < row.head) return this.forget();
    // All at once, since streams read these between the awaits above.
    this.key = row.key;
    this.state = state;
    this.recent = recent;
    this.owner = row.owner ?? undefined;
    this.wakeAtMs = row.wakeAtMs ?? undefined;
  }

  private forget(): void {
    if (!this.exists) return;
    this.key = timeOrderedUuid();
    this.state = emptySession;
    this.recent = [];
    this.owner = undefined;
    this.wakeAtMs = undefined;
  }
}

function remember(recent: Entry[], entry: Entry): void {
  if (recent.push(entry) > RECENT_ENTRIES) recent.shift();
}

export function checkFormat({ format }: SessionRow, id: string): void {
  if (format > LOG_FORMAT) throw new Refusal('newer_format', `A newer server wrote the session ${quote(id)}`);
}

export const sessionNotFound = (id: string): Refusal =>
  new Refusal('session_not_found', `There is no session ${quote(id)}`);
export const runNotFound = (id: string): Refusal => new Refusal('run_not_found', `There is no run ${quote(id)}`);
