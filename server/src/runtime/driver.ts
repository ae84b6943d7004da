import { Draft } from '../loop/draft.js';
import { type LogRecord, record } from '../loop/records.js';
import { Renderer } from '../loop/render.js';
import { hasOwnerWork, type SessionState } from '../loop/state.js';
import type { Surroundings } from '../loop/surroundings.js';
import type { Append } from '../store/append.js';
import { MAX_TIMER_MS } from '../timing.js';
import { type AppendOptions, appendOf } from './append-of.js';
import { custodyAfterDriving, custodyAfterInputs, mayDrive } from './custody.js';
import { Effects } from './effects/effects.js';
import { anotherNodeHasAgent, lacksAgent } from './missing-agent.js';
import type { Node } from './node.js';
import { SessionLog } from './session-log.js';
import { Audience } from './streams/audience.js';
import { surroundingsOf } from './surroundings.js';

/** Gives the records to append, or throws to refuse. It is asked again if another node wrote first. */
export type Input = (state: SessionState, world: Surroundings) => LogRecord[];

export interface InputOptions extends AppendOptions {
  /** Replaces the shared commit, to write something else in the same transaction. */
  readonly commit?: (append: Append) => Promise<boolean>;
}

interface Submission {
  readonly input: Input;
  readonly options?: InputOptions;
  /** The log was read after it arrived, so a refusal or a no-op is not due to a stale view. */
  checked: boolean;
  refusal?: unknown;
  resolve(): void;
  reject(error: unknown): void;
}

/**
 * The one writer of a session on this node. Each round drafts the waiting inputs and whatever the
 * loop decides after them, commits that as one entry, and only then performs and publishes it.
 * Starting, continuing and recovering a run are all this same round.
 */
export class Driver {
  readonly log: SessionLog;
  readonly audience = new Audience(this);
  readonly effects = new Effects(this);
  readonly renderer = new Renderer();
  /** Requests in progress that hold this driver; see `Drivers.use`. */
  users = 0;
  private submissions: Submission[] = [];
  private heldEpoch?: number;
  private lostOwner?: string;
  private faulted = false;
  private stale = false;
  private dirty = false;
  private running = false;
  private timer?: NodeJS.Timeout;

  constructor(
    readonly node: Node,
    tenant: string,
    id: string,
    private readonly onIdle: (driver: Driver) => void,
  ) {
    this.log = new SessionLog(node.database, tenant, id);
  }

  /** Whether this node owns the session, as far as it knows. */
  get holding(): boolean {
    return this.log.owner === this.node.id && this.log.state.epoch === this.heldEpoch;
  }

  get busy(): boolean {
    return this.running;
  }

  get idle(): boolean {
    return !this.running && !this.holding && this.users === 0 && this.audience.empty;
  }

  /** Resolves once the input is committed, or proves to be a no-op on the latest state. */
  submit(input: Input, options?: InputOptions): Promise<void> {
    return new Promise((resolve, reject) => {
      this.submissions.push({ input, options, checked: false, resolve, reject });
      this.wake();
    });
  }

  /** Catches up with the database. */
  sync(): Promise<void> {
    this.stale = true;
    return this.submit(() => []);
  }

  /** Catches up in the background, and takes the session from `lostOwner` if that still has it. */
  catchUp(lostOwner?: string): void {
    this.lostOwner ??= lostOwner;
    this.stale = true;
    this.wake();
  }

  /** Runs a round soon, because the time or something on this node has changed. */
  wake(): void {
    this.dirty = true;
    if (this.running) return;
    this.running = true;
    queueMicrotask(() => void this.runRounds());
  }

  private async runRounds(): Promise<void> {
    while (this.dirty) {
      this.dirty = false;
      const batch = this.submissions;
      this.submissions = [];
      await this.round(batch).catch((error) => this.recover(batch, error));
    }
    this.running = false;
    if (this.idle) this.onIdle(this);
  }

  private async round(batch: Submission[]): Promise<void> {
    const { log, node } = this;
    if (this.stale) await this.refresh(batch);
    // In a rolling deploy, this node records inputs for an agent that it lacks, and one that has it drives.
    const foreign = lacksAgent(node, log.state) && (await anotherNodeHasAgent(node, log.state));
    const before = log.state;
    const draft = new Draft(log.id, before, Date.now());
    const world = surroundingsOf(this, draft.atMs, this.faulted);
    const orphaned = log.owner !== undefined && (log.owner === node.id || log.owner === this.lostOwner);
    const lost = orphaned && !this.holding && !foreign;
    if (lost && before.run && hasOwnerWork(before)) {
      draft.add([record(before.run.turn, { case: 'takenOver', value: {} })]);
    }
    const { taken, options } = this.draftInputs(draft, batch, world);
    const wait = lost || (!foreign && mayDrive(this, draft.state)) ? draft.advance(world) : undefined;
    const custody = wait ? custodyAfterDriving(this, draft, wait, lost) : custodyAfterInputs(this, draft);

    if (custody) {
      const append = appendOf(log, draft, options, custody);
      if (!(await (options?.commit?.(append) ?? node.appender.commit(append)))) {
        for (const submission of taken) this.retry(submission);
        return this.catchUp();
      }
      log.accept(append, draft.state);
      if (wait) this.heldEpoch = custody.owner ? custody.epoch : undefined;
      node.peers.announce(log);
      this.effects.perform(draft.records, before);
      this.audience.publish();
      node.observer.committed(append, before);
    }
    if (!this.stale) this.lostOwner = undefined;
    this.faulted = false;
    this.setTimer(this.holding ? wait?.untilMs : undefined);
    for (const { refusal, resolve, reject } of taken) refusal ? reject(refusal) : resolve();
  }

  private async refresh(batch: readonly Submission[]): Promise<void> {
    this.stale = false;
    await this.log.refresh();
    for (const submission of batch) submission.checked = true;
    this.effects.stopObsolete();
    this.audience.publish();
  }

  private draftInputs(
    draft: Draft,
    batch: readonly Submission[],
    world: Surroundings,
  ): { taken: Submission[]; options?: InputOptions } {
    const taken: Submission[] = [];
    let options: InputOptions | undefined;
    for (const submission of batch) {
      if (draft.endsTurn !== undefined || (options && submission.options)) {
        this.retry(submission);
        continue;
      }
      let records: LogRecord[] = [];
      submission.refusal = undefined;
      try {
        records = submission.input(draft.state, world);
      } catch (error) {
        submission.refusal = error;
      }
      if (records.length === 0 && !submission.checked) {
        this.stale = true;
        this.retry(submission);
        continue;
      }
      draft.add(records);
      if (records.length > 0) options ??= submission.options;
      taken.push(submission);
    }
    return { taken, options };
  }

  private retry(submission: Submission): void {
    this.submissions.push(submission);
    this.dirty = true;
  }

  private setTimer(untilMs: number | undefined): void {
    clearTimeout(this.timer);
    if (untilMs === undefined) return;
    this.timer = setTimeout(() => this.wake(), Math.min(untilMs - Date.now(), MAX_TIMER_MS)).unref();
  }

  /** A round that throws lets go of the session, then tries once to end its run with an error. */
  private recover(batch: readonly Submission[], error: unknown): void {
    const { log, node } = this;
    for (const { reject } of batch) reject(error);
    this.submissions = this.submissions.filter((submission) => !batch.includes(submission));
    this.heldEpoch = undefined;
    this.effects.stopObsolete();
    const closed = node.database.closed.aborted;
    if (!closed) node.logger.error({ err: error, session: log.id }, 'A session could not be advanced');
    this.faulted = !closed && !this.faulted && log.state.run !== undefined;
    if (this.faulted) this.catchUp();
    else this.audience.fail(error);
  }
}
