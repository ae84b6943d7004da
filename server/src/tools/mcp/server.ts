import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import type { Logger } from 'pino';
import type { ToolSpec } from '#proto';
import { Refusal } from '../../errors.js';
import type { HostCall, ToolReport } from '../host-agent.js';
import { schemaProblem } from '../schema.js';
import type { McpEndpoint } from './endpoint.js';
import type { Link } from './link.js';
import { parseArguments } from './results.js';
import { specOf } from './specs.js';

const FIRST_BACKOFF_MS = 250;
const LONGEST_BACKOFF_MS = 30_000;
/** A server that lasts this long has recovered, and its backoff starts afresh. */
const STABLE_MS = 10_000;

interface Offered {
  readonly mcpName: string;
  readonly spec: ToolSpec;
}

/** What the first attempt to connect found. */
export interface FirstContact {
  readonly toolNames?: readonly string[];
  readonly error?: unknown;
}

/** Keeps one MCP server connected, for all the runs on this node. */
export class McpServer {
  private link?: Link;
  private connected = false;
  /** By the name that the model sees. Kept through an outage, so that runs still start. */
  private offered?: ReadonlyMap<string, Offered>;
  private problem = 'it has not been started';
  private readonly attempts = new EventEmitter().setMaxListeners(0);
  private readonly closing = new AbortController();

  constructor(readonly endpoint: McpEndpoint) {}

  /** Resolves after the first attempt, and keeps trying until `close`. */
  async start(logger: Logger): Promise<FirstContact> {
    const first = once(this.attempts, 'ended');
    void this.supervise(logger.child({ mcpServer: this.endpoint.name }));
    return (await first)[0];
  }

  /** Refuses while the server has never been reached, rather than let an agent run without its tools. */
  specs(): ToolSpec[] {
    if (this.offered) return [...this.offered.values()].map(({ spec }) => spec);
    throw new Refusal('tools_unavailable', `The MCP server ${this.endpoint.name} is unavailable: ${this.problem}`);
  }

  /** Whether it has the tool, or may have it once it is reached. */
  offers(tool: string): boolean {
    return this.offered?.has(tool) ?? tool.startsWith(this.endpoint.prefix);
  }

  /** Tries again, once, only if the call never arrived or is safe to repeat. A throw means that it did not run. */
  async call(call: HostCall): Promise<ToolReport> {
    const { Undelivered } = await import('./link.js');
    const input = parseArguments(call.inputJson);
    const first = await this.attempt(call, input, false).catch((error) => {
      if (!(error instanceof Undelivered)) throw error;
    });
    const spec = this.offered?.get(call.tool)?.spec;
    if (first && !(first.outcome.case === 'unknown' && (spec?.readOnly || spec?.idempotent))) return first;
    return this.attempt(call, input, true).catch((error) => {
      if (first) return first;
      throw error instanceof Undelivered ? this.notMade(error.message) : error;
    });
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.link?.close();
  }

  private async attempt(call: HostCall, input: Record<string, unknown>, again: boolean): Promise<ToolReport> {
    const waits = !this.connected || !this.link?.alive;
    if (waits) await once(this.attempts, 'ended', { signal: call.signal });
    // The first fence is out of date after any wait.
    if ((waits || again) && !(await call.fence())) throw new Error('The call was stopped before it was made');
    if (!this.connected || !this.link) throw this.notMade(this.problem);
    const tool = this.offered?.get(call.tool);
    if (!tool) throw new Error(`The MCP server ${this.endpoint.name} no longer has this tool`);
    return this.link.call(tool.mcpName, input, call);
  }

  private notMade(reason: string): Error {
    return new Error(`The call was not made, because the MCP server ${this.endpoint.name} is unavailable: ${reason}`);
  }

  private async supervise(logger: Logger): Promise<void> {
    const { Link, reasonOf } = await import('./link.js');
    const { signal } = this.closing;
    for (let failures = 0; !signal.aborted; failures++) {
      const relist = (): void => {
        this.list(link, logger).catch((error) => {
          if (link.alive) logger.warn(`Its tools could not be listed: ${reasonOf(error, this.endpoint)}`);
        });
      };
      const link: Link = new Link(this.endpoint, logger, relist);
      this.link = link;
      try {
        await this.inTime((deadline) => link.open(deadline));
        const toolNames = await this.list(link, logger);
        const sinceMs = performance.now();
        this.connected = true;
        this.attempts.emit('ended', { toolNames });
        await link.lost;
        this.connected = false;
        this.problem = 'its connection was lost';
        if (performance.now() - sinceMs > STABLE_MS) failures = 0;
      } catch (error) {
        this.problem = reasonOf(error, this.endpoint);
        this.attempts.emit('ended', { error });
        await link.close();
      }
      const pauseMs = Math.min(FIRST_BACKOFF_MS * 2 ** failures, LONGEST_BACKOFF_MS);
      if (!signal.aborted) logger.warn({ retryInMs: pauseMs }, `An MCP server is unavailable: ${this.problem}`);
      await sleep(pauseMs, undefined, { signal }).catch(() => {});
    }
  }

  /** The SDK would send a cancellation even after the answer, so the signal must not fire late. */
  private async inTime<T>(work: (deadline: AbortSignal) => Promise<T>): Promise<T> {
    const { connectMs } = this.endpoint;
    const controller = new AbortController();
    const timer = setTimeout(() => controller.abort(`no answer within ${connectMs} ms`), connectMs);
    return work(controller.signal).finally(() => clearTimeout(timer));
  }

  private async list(link: Link, logger: Logger): Promise<string[]> {
    const { only, overrides } = this.endpoint;
    const tools = await this.inTime((deadline) => link.listTools(deadline));
    const offer = (tool: Tool): [string, Offered][] => {
      const spec = specOf(tool, this.endpoint);
      const problem =
        tool.execution?.taskSupport === 'required'
          ? 'it runs only as a task'
          : schemaProblem(spec.inputSchemaJson, true);
      if (problem) logger.info({ tool: tool.name }, `An MCP tool is left out: ${problem}`);
      return problem ? [] : [[spec.name, { mcpName: tool.name, spec }]];
    };
    const entries = tools.filter(({ name }) => only?.includes(name) ?? true).flatMap(offer);
    // In one order on every node, so that a provider's cache stays warm.
    this.offered = new Map(entries.sort(([a], [b]) => (a < b ? -1 : 1)));
    const names = tools.map(({ name }) => name);
    const missing = [...(only ?? []), ...Object.keys(overrides)].filter((name) => !names.includes(name));
    if (missing.length > 0) logger.warn({ tools: missing }, 'The config names tools that an MCP server lacks');
    return names;
  }
}
