import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import type { AgentEvent } from '#client';
import { scratchFolder } from '../support/databases.js';
import { type Job, newJob, PATIENT } from './jobs.js';
import { randomOf } from './random.js';

/** A line of a caller's journal, or of the MCP server's. */
export type Note = { readonly job: string } & (
  | { type: 'event'; follower: string; event: AgentEvent }
  | { type: 'tool'; tool: string; callId: string; idempotencyKey: string; output: string }
  | { type: 'approved'; callId: string }
  | { type: 'refused'; code: string; message: string }
);

const CALLERS = 2;
const LANES = 60;

/** A place for one caller's process. A replacement takes up the jobs that the last one left. */
export class Caller {
  private child?: ChildProcess;
  private ready = false;
  private readonly journals: string[] = [];
  private readonly open = new Map<string, { job: Job; finish(): void }>();

  constructor(private readonly settings: object) {
    onTestFinished(() => this.kill());
  }

  async start() {
    const journal = join(scratchFolder(), 'journal');
    this.journals.push(journal);
    const settings = JSON.stringify({ ...this.settings, journal, patient: PATIENT });
    const child = fork(new URL('caller.js', import.meta.url), [settings], { env: {}, execArgv: [] });
    this.child = child;
    await once(child, 'message');
    child.on('message', (news: Job) => {
      const { job, finish } = this.open.get(news.id) ?? {};
      if (job && Object.assign(job, news).finished && this.open.delete(job.id)) finish?.();
    });
    this.ready = true;
    for (const { job } of this.open.values()) child.send(job);
  }

  async kill() {
    this.ready = false;
    if (this.child?.kill('SIGKILL')) await once(this.child, 'close');
  }

  run(job: Job) {
    return new Promise<void>((finish) => {
      this.open.set(job.id, { job, finish });
      if (this.ready) this.child?.send(job);
    });
  }

  notes(): Note[] {
    const lines = this.journals.flatMap((journal) => readFileSync(journal, 'utf8').split('\n').slice(0, -1));
    return lines.map((line) => JSON.parse(line));
  }
}

/** Keeps a fixed number of conversations going, of one to five turns each. */
export async function startLoad(seed: number, settings: { client: string; connections: object[] }) {
  const callers = Array.from({ length: CALLERS }, () => new Caller(settings));
  await Promise.all(callers.map((caller) => caller.start()));
  const jobs: Job[] = [];
  const lastTurns: Job[] = [];
  let stopping = false;

  async function lane(index: number) {
    const random = randomOf(seed, 'lane', index);
    const caller = callers[index % CALLERS];
    const sessions: Job[] = [];
    for (let count = 0; !stopping; ) {
      let previous: Job | undefined;
      for (let turns = random.between(1, 5); turns > 0 && !stopping; turns--) {
        const job = newJob(`job-${index}-${count++}`, random, index, previous);
        if (!previous) sessions.push(job);
        jobs.push(job);
        await caller.run(job);
        previous = job;
      }
    }
    for (const first of sessions) {
      const id = `${first.id}-last`;
      const job = { ...first, id, prompt: id, abortAfter: undefined, runId: undefined, finished: false };
      lastTurns.push(job);
      await caller.run(job);
    }
  }

  const lanes = Promise.all(Array.from({ length: LANES }, (_, index) => lane(index)));
  // Faults that land before the processes are warm find nothing in flight.
  await vi.waitUntil(() => jobs.length >= 2 * LANES, 120_000);
  return {
    callers,
    /** The runs that were started under faults. */
    jobs,
    /** One more turn for every session, taken after `finish`. */
    lastTurns,
    /** Lets the runs end, and gives up on them once none has for `patienceMs`. */
    async finish(patienceMs: number) {
      stopping = true;
      const finished = () => [...jobs, ...lastTurns].filter((job) => job.finished).length;
      let timer: NodeJS.Timeout | undefined;
      const stalled = new Promise<void>((resolve) => {
        let before = finished();
        timer = setInterval(() => {
          if (finished() === before) resolve();
          before = finished();
        }, patienceMs);
      });
      await Promise.race([lanes, stalled]);
      clearInterval(timer);
      await Promise.all(callers.map((caller) => caller.kill()));
    },
  };
}

export type Load = Awaited<ReturnType<typeof startLoad>>;
