import { toBinary } from '@bufbuild/protobuf';
import { type Entry, EntrySchema } from '#log';
import { type Run, RunSchema } from '#proto';
import { Batcher } from './batcher.js';
import { type Database, isUnavailable, type Queryable, untilAvailable } from './database.js';

/** The version of `log.proto`'s meaning. A node leaves alone a session in a newer one. */
export const LOG_FORMAT = 1;

/** One entry, and the session's row as it should be after it. */
export interface Append {
  readonly key: string;
  readonly tenant: string;
  readonly id: string;
  /** The guard: the row must still have this head and epoch. Head 0 creates the session. */
  readonly head: number;
  readonly epoch: number;
  readonly entry: Entry;
  readonly owner?: string;
  readonly wakeAtMs?: number;
  readonly agent: string;
  readonly turns: number;
  readonly activeTurn?: number;
  readonly endsTurn?: number;
  /** Used only when creating. */
  readonly metadata?: Readonly<Record<string, string>>;
  readonly runs: readonly RunChange[];
  /** Hashes of the artifacts that the entry's messages name, and of those that its queued runs do. */
  readonly artifacts: readonly string[];
  readonly queuedArtifacts: readonly string[];
}

export interface RunChange {
  readonly run: Run;
  readonly firstSeq: number;
  readonly request?: RequestIdentity;
}

/** Hashes of a RunAgent request's id and of its input. */
export interface RequestIdentity {
  readonly key: string;
  readonly digest: string;
}

interface Encoded {
  readonly append: Append;
  readonly body: Uint8Array;
}

const STALL_MS = 20;
const MAX_BATCH_BYTES = 4 * 1024 * 1024;
/** Counted for each append beside its body, which bounds how long a batch holds its locks. */
const ROW_BYTES = 16 * 1024;

/** Commits the appends of all runs on a node together. */
export class Appender {
  private readonly batcher: Batcher<Encoded, boolean>;

  /** The entries that passed their guard in this turn of the event loop, and when. */
  private readonly justPassed = new Map<Entry, number>();

  constructor(private readonly database: Database) {
    this.batcher = new Batcher({
      run: (batch) => this.commitBatch(batch),
      maxInFlight: database.shared ? 2 : 1,
      maxWeight: MAX_BATCH_BYTES,
      weigh: ({ body }) => body.length + ROW_BYTES,
    });
  }

  /** False if the guard failed. Waits out an outage, and recognises a commit whose reply was lost. */
  commit(append: Append): Promise<boolean> {
    return this.batcher.add(encode(append));
  }

  /** Whether Postgres has passed this entry's guard, and nothing has waited or stalled since. */
  hasJustCommitted(entry: Entry): boolean {
    return performance.now() - (this.justPassed.get(entry) ?? Number.NEGATIVE_INFINITY) < STALL_MS;
  }

  private async commitBatch(batch: Encoded[]): Promise<(boolean | Promise<boolean>)[]> {
    let unsure = false;
    try {
      const passed = await untilAvailable(this.database, (repeated) => {
        unsure = repeated;
        return execute(this.database, batch);
      });
      this.notePassed(batch.filter((_, i) => passed[i]));
      return unsure ? batch.map((item, i) => passed[i] || this.wasCommitted(item)) : passed;
    } catch (error) {
      if (batch.length === 1 || isUnavailable(error)) throw error;
      // One bad row fails only its own session.
      return batch.map(
        async (item) => (await (await this.commitBatch([item]))[0]) || (unsure && this.wasCommitted(item)),
      );
    }
  }

  private notePassed(batch: readonly Encoded[]): void {
    const now = performance.now();
    for (const { append } of batch) this.justPassed.set(append.entry, now);
    const forget = (): void => {
      for (const { append } of batch) this.justPassed.delete(append.entry);
    };
    // Last in this turn: undici writes to a kept connection from an immediate, which these commits have yet to queue.
    process.nextTick(() => setImmediate(forget));
  }

  /** The body holds a random write id, so an equal body is this very write. */
  private async wasCommitted({ append, body }: Encoded): Promise<boolean> {
    const sql = 'select 1 from fenceline.entries where session = $1 and seq = $2 and body = $3';
    const params = [append.key, append.head + 1, body];
    return (await untilAvailable(this.database, () => this.database.query(sql, params))).length > 0;
  }
}

/** Commits one append as part of the caller's transaction. */
export async function appendWithin(transaction: Queryable, append: Append): Promise<boolean> {
  const [passed = false] = await execute(transaction, [encode(append)]);
  return passed;
}

/** Commits consecutive entries of one session, all or none. */
export function appendAll(database: Database, [first, ...rest]: readonly Append[]): Promise<boolean> {
  return database.transaction(async (transaction) => {
    // The first takes the row's lock, so the guards of the others cannot fail.
    if (!first || !(await appendWithin(transaction, first))) return false;
    await execute(transaction, rest.map(encode));
    return true;
  });
}

const encode = (append: Append): Encoded => ({ append, body: toBinary(EntrySchema, append.entry) });

async function execute(database: Queryable, batch: readonly Encoded[]): Promise<boolean[]> {
  const bodies: Uint8Array[] = [];
  let size = 0;
  const place = (bytes: Uint8Array): { start: number; length: number } => {
    bodies.push(bytes);
    size += bytes.length;
    return { start: size - bytes.length, length: bytes.length };
  };
  const sorted = batch.toSorted(inLockOrder);
  const rows = sorted.map(({ append, body }) => ({
    key: append.key,
    tenant: append.tenant,
    id: append.head === 0 ? append.id : undefined,
    format: LOG_FORMAT,
    head: append.head,
    epoch: append.epoch,
    next_epoch: append.entry.epoch,
    base: append.entry.base,
    owner: append.owner,
    wake_at: append.wakeAtMs === undefined ? undefined : new Date(append.wakeAtMs),
    agent: append.agent,
    turns: append.turns,
    active_turn: append.activeTurn,
    metadata: append.head === 0 ? append.metadata : undefined,
    ends_turn: append.endsTurn,
    ...place(body),
    runs: unlessEmpty(
      append.runs.map(({ run, firstSeq, request }) => ({
        turn: run.turn,
        request_key: request?.key,
        request_digest: request?.digest,
        state: run.state,
        waiting_for: run.waiting?.reason ?? 0,
        first_seq: firstSeq,
        last_seq: run.outcome.case ? append.head + 1 : undefined,
        ...place(toBinary(RunSchema, run)),
      })),
    ),
    artifacts: unlessEmpty(append.artifacts),
    queued_artifacts: unlessEmpty(append.queuedArtifacts),
  }));
  const [result] = await database.query<{ passed: boolean[] }>(
    'select fenceline.append($1::text::json, $2) as passed',
    [JSON.stringify(rows), Buffer.concat(bodies, size)],
  );
  const passed = new Set(sorted.filter((_, i) => result?.passed[i]));
  return batch.map((item) => passed.has(item));
}

const unlessEmpty = <T>(items: readonly T[]): readonly T[] | undefined => (items.length > 0 ? items : undefined);

function inLockOrder({ append: a }: Encoded, { append: b }: Encoded): number {
  if (a.id === b.id && a.tenant === b.tenant) return a.head - b.head;
  if (a.id === b.id) return a.tenant < b.tenant ? -1 : 1;
  return a.id < b.id ? -1 : 1;
}
