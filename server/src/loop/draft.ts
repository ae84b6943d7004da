import { type Decision, decide, type Wait } from './decide.js';
import { describeRun, finishedRun, type LiveRun, sameWait, waitingOf } from './describe.js';
import { fold } from './fold.js';
import type { LogRecord } from './records.js';
import { present, type SessionState } from './state.js';
import type { Surroundings } from './surroundings.js';

/** The next entry of a session's log, and the state that committing it would give. */
export class Draft {
  state: SessionState;
  readonly records: LogRecord[] = [];
  /** The turn that this entry ends. Nothing may follow it in the entry, so a fork can cut here. */
  endsTurn?: number;
  private readonly touched = new Map<number, LiveRun | undefined>();

  constructor(
    private readonly sessionId: string,
    readonly before: SessionState,
    readonly atMs: number,
  ) {
    this.state = before;
  }

  add(records: readonly LogRecord[]): void {
    for (const record of records) {
      const { kind, turn, message } = record;
      if (message) {
        message.index = this.state.messages + 1;
        message.turn = turn;
      }
      if (kind.case === 'runQueued' || kind.case === 'runStarted') this.touched.set(turn, undefined);
      if (kind.case === 'turnImported') this.endsTurn = turn;
      if (kind.case === 'runFinished') {
        const { run, firstSeq } = present(describeRun(this.state, this.sessionId, turn), 'run');
        this.touched.set(turn, { firstSeq, run: finishedRun(run, kind.value.outcome, this.atMs) });
        if (this.state.run?.turn === turn) this.endsTurn = turn;
      }
      this.state = fold(this.state, record, this.atMs);
      this.records.push(record);
    }
  }

  /** Runs the loop until it must wait. */
  advance(world: Surroundings): Wait {
    while (this.endsTurn === undefined) {
      const decision: Decision = decide(this.state, world);
      if (!Array.isArray(decision)) return decision;
      this.add(decision);
    }
    return this.state.queue.length > 0 ? { untilMs: this.atMs } : {};
  }

  /** The runs whose state this entry changes. An ordinary step changes none. */
  changedRuns(): LiveRun[] {
    const { run } = this.state;
    if (run && !sameWait(waitingOf(this.before.run), waitingOf(run))) this.touched.set(run.turn, undefined);
    return [...this.touched].map(
      ([turn, finished]) => finished ?? present(describeRun(this.state, this.sessionId, turn), 'run'),
    );
  }
}
