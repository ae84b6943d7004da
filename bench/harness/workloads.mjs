// Steps are counted and timed where they reach the provider, so no contender meters itself.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { nowMs, promptFor, wordsOf } from './job.mjs';
import { cpuMs, memoryMb } from './processes.mjs';

const quantile = (values, q) => values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * q)];
const mean = (values) => values.reduce((a, b) => a + b, 0) / values.length;
const ANSWER = wordsOf(20).join('');

export class Workloads {
  constructor(contender, setting) {
    this.contender = contender;
    this.setting = setting;
  }

  /** The server before it has run anything. */
  async idle() {
    await sleep(1000);
    return { idleMb: memoryMb(this.contender.serverPid).now };
  }

  /** 64 runs of 10 steps at once. Each answer's 20 deltas arrive together. */
  throughput() {
    return this.#saturate(0);
  }

  /** The same, with the deltas 10 ms apart. */
  paced() {
    return this.#saturate(10);
  }

  /** One run at a time: from one model request to the next. */
  async latency() {
    const gaps = [];
    const end = nowMs() + this.setting.seconds * 500;
    for (let runs = 0; runs < 15 || nowMs() < end; runs++) {
      const measured = await this.#stepTimes(await this.#run(10));
      if (runs >= 3) gaps.push(...measured);
    }
    return { p50Ms: quantile(gaps, 0.5), p99Ms: quantile(gaps, 0.99) };
  }

  /** What one run of 200 steps, and one of 400, leave behind. */
  async long() {
    const [a, b] = [await this.#footprint(200), await this.#footprint(400)];
    return { storedKb: a.bytes / 1000, storedRatio400: b.bytes / a.bytes, commitsPerStep: a.commits / 200 };
  }

  /** One run of 2,000 steps, whose last requests are over 2 MB. */
  async marathon() {
    const gaps = await this.#stepTimes(await this.#run(2000));
    return { firstStepsMs: quantile(gaps.slice(0, 200), 0.5), lastStepsMs: quantile(gaps.slice(-200), 0.5) };
  }

  /** 2,000 runs streaming at once, two deltas a second each. */
  async crowd() {
    const delays = [];
    let measuring = false;
    const onDelta = (text) => {
      if (measuring) for (const stamp of text.trim().split(' ')) delays.push(nowMs() - Number(stamp));
    };
    const runs = [];
    for (let i = 0; i < 2000; i++) {
      const prompt = promptFor({ id: randomUUID(), steps: 1, deltas: 50, gapMs: 500, stamped: true });
      runs.push(this.contender.run(prompt, onDelta));
      await sleep(2);
    }
    measuring = true;
    await Promise.all(runs);
    return {
      peakMb: memoryMb(this.contender.serverPid).peak,
      p99DelayMs: quantile(delays, 0.99),
      meanDelayMs: mean(delays),
    };
  }

  async #run(steps, gapMs = 0) {
    const id = randomUUID();
    let streamed = 0;
    const text = await this.contender.run(promptFor({ id, steps, deltas: 20, gapMs, stamped: false }), (delta) => {
      streamed += delta.length;
    });
    assert.equal(text, ANSWER);
    if (this.contender.streams) assert.equal(streamed, steps * ANSWER.length);
    return id;
  }

  async #ask(id = '') {
    const reply = await (await fetch(`${this.setting.providerUrl}/${id}`)).json();
    assert.equal(reply.repeats, 0, 'a model request was repeated');
    return reply;
  }

  async #stepTimes(id) {
    const { arrivals } = await this.#ask(id);
    return arrivals.slice(1).map((time, i) => time - arrivals[i]);
  }

  async #meter() {
    const { requests } = await this.#ask();
    const caller = cpuMs(process.pid, true);
    return {
      at: nowMs(),
      requests,
      caller,
      servers: cpuMs(process.pid) - caller,
      postgres: cpuMs(this.setting.postgresPid),
    };
  }

  async #saturate(gapMs) {
    const { seconds, warmup } = this.setting;
    let measured;
    const keepRunning = async () => {
      while (!measured) await this.#run(10, gapMs);
    };
    const measure = async () => {
      // The compiler needs the long warm-up only once.
      await sleep(this.warm ? 1000 : warmup * 1000);
      this.warm = true;
      const from = await this.#meter();
      await sleep(seconds * 1000);
      measured = { from, to: await this.#meter() };
    };
    await Promise.all([measure(), ...Array.from({ length: 64 }, keepRunning)]);
    const spent = (figure) => measured.to[figure] - measured.from[figure];
    const [callerMs, serversMs, postgresMs] = ['caller', 'servers', 'postgres'].map(
      (part) => spent(part) / spent('requests'),
    );
    return {
      stepsPerSecond: (1000 * spent('requests')) / spent('at'),
      cpuMs: callerMs + serversMs + postgresMs,
      callerMs,
      serversMs,
      postgresMs,
    };
  }

  async #footprint(steps) {
    const before = await this.#databaseUse();
    await this.#run(steps);
    const after = await this.#databaseUse();
    return {
      bytes: (await this.contender.lastRunBytes?.()) ?? after.bytes - before.bytes,
      commits: after.commits - before.commits,
    };
  }

  /** Column data after compression, and the number of transactions that have written. */
  async #databaseUse() {
    const client = new pg.Client(this.setting.databaseUrl);
    await client.connect();
    const { rows: columns } = await client.query(`
      select format('select coalesce(sum(pg_column_size(%I)), 0)::float8 as n from %s', attname, attrelid::regclass) as query
      from pg_attribute join pg_stat_user_tables on relid = attrelid where attnum > 0 and not attisdropped`);
    let bytes = 0;
    for (const { query } of columns) bytes += (await client.query(query)).rows[0].n;
    const { rows } = await client.query('select pg_snapshot_xmax(pg_current_snapshot())::text as xid');
    await client.end();
    return { bytes, commits: Number(rows[0].xid) };
  }
}
