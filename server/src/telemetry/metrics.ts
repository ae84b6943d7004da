import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import type { AttemptEnded } from '#log';
import type { Run, ToolResult } from '#proto';
import type { Refusal } from '../errors.js';
import type { LogRecord } from '../loop/records.js';
import type { AttemptState, CallState } from '../loop/state.js';
import type { Runtime } from '../runtime/runtime.js';
import { attemptOutcome, runOutcome, startOf, toolOutcome } from './labels.js';
import type { Scene, Sink } from './observer.js';

const SECONDS = [0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 300, 1800];

const TOKEN_TYPES = [
  ['input', 'inputTokens'],
  ['output', 'outputTokens'],
  ['cache_read', 'cacheReadTokens'],
  ['cache_write', 'cacheWriteTokens'],
] as const;

/** One for the process. Its monitors run for ever, so they start with the first scrape. */
let processRegistry: Registry | undefined;

/** Callers cannot add label values: a model's or a tool's name would let them grow a node without end. */
export class Metrics implements Sink {
  private readonly registry = new Registry();
  private readonly runs = this.histogram('run', 'Runs, from request to end', ['outcome']);
  private readonly attempts = this.histogram('model_request', 'Model requests', ['adapter', 'outcome']);
  private readonly tools = this.histogram('tool_call', 'Tool calls, from dispatch; 0 without one', ['outcome']);
  private readonly tokens = this.counter('tokens', 'Tokens that models reported', ['adapter', 'type']);
  private readonly steps = this.counter('steps', 'Steps ended');
  private readonly takeovers = this.counter('takeovers', 'Runs taken from a node that was lost');
  private readonly refusals = this.counter('refusals', 'Calls that failed', ['code', 'limit']);
  private readonly gauges = {
    ready: this.gauge('ready', '1 while the node takes calls'),
    runs: this.gauge('runs', 'Runs that the node is driving'),
    streams: this.gauge('streams', 'Open streams'),
    bufferedBytes: this.gauge('buffered_bytes', 'Bytes of requests being read or answered'),
  };

  runFinished({ atMs }: Scene, run: Run): void {
    this.runs.observe({ outcome: runOutcome(run) }, (atMs - startOf(run)) / 1000);
  }

  attemptEnded({ atMs, pin }: Scene, { startedAtMs }: AttemptState, ended: AttemptEnded): void {
    const adapter = pin?.model?.adapter ?? '';
    this.attempts.observe({ adapter, outcome: attemptOutcome(ended) }, (atMs - startedAtMs) / 1000);
    for (const [type, field] of TOKEN_TYPES) {
      const count = ended.usage?.[field];
      if (count) this.tokens.inc({ adapter, type }, Number(count));
    }
  }

  toolFinished({ atMs }: Scene, result: ToolResult, call?: CallState): void {
    this.tools.observe({ outcome: toolOutcome(result) }, (atMs - (call?.dispatchedAtMs ?? atMs)) / 1000);
  }

  recorded(_: Scene, kind: LogRecord['kind']): void {
    if (kind.case === 'stepEnded') this.steps.inc();
    else if (kind.case === 'takenOver') this.takeovers.inc();
  }

  refused({ code, fields }: Refusal): void {
    this.refusals.inc({ code, limit: fields.limit ?? '' });
  }

  /** In Prometheus's text format. */
  scrape({ ready, drivers, node }: Runtime): Promise<string> {
    if (!processRegistry) {
      processRegistry = new Registry();
      collectDefaultMetrics({ register: processRegistry });
    }
    this.gauges.ready.set(Number(ready));
    this.gauges.runs.set([...drivers.all()].filter(({ holding }) => holding).length);
    this.gauges.streams.set(node.load.streams.total);
    this.gauges.bufferedBytes.set(node.load.bufferedBytes);
    return Registry.merge([this.registry, processRegistry]).metrics();
  }

  private histogram(name: string, help: string, labelNames: string[]): Histogram {
    const registers = [this.registry];
    return new Histogram({ name: `fenceline_${name}_duration_seconds`, help, labelNames, buckets: SECONDS, registers });
  }

  private counter(name: string, help: string, labelNames: string[] = []): Counter {
    return new Counter({ name: `fenceline_${name}_total`, help, labelNames, registers: [this.registry] });
  }

  private gauge(name: string, help: string): Gauge {
    return new Gauge({ name: `fenceline_${name}`, help, registers: [this.registry] });
  }
}
