import type { MessageInitShape } from '@bufbuild/protobuf';
import { encodeAttachment, type Prompt, uploadBytes } from './attachments.js';
import { Connection, type ConnectionOptions } from './connection/connection.js';
import type { PartSchema } from './gen/fenceline/v1/content_pb.js';
import type * as wire from './gen/fenceline/v1/settings_pb.js';
import { type Decision, decisionCall, type PermissionHandler } from './permission.js';
import { randomId } from './random-id.js';
import { EventQueue } from './run/event-queue.js';
import { Executor } from './run/executor.js';
import type { RunResult } from './run/result.js';
import { Run, type RunPlan } from './run/run.js';
import { RunStream } from './run/run-stream.js';
import { type AgentSettings, choice, encodeSettings, invalid, text } from './settings.js';
import type { Tool } from './tool.js';

export interface AgentOptions<Output = unknown> extends AgentSettings<Output>, ConnectionOptions {
  /** Runs an agent that the server's operator defined. Settings may then only narrow it. */
  readonly agent?: string;
  /** Picks the provider of a bare model name. The server keeps `apiKey` in memory only. */
  readonly provider?: { readonly name: string; readonly apiKey?: string };
}

export interface AttachOptions {
  /** Aborts the run, on the server too. */
  readonly signal?: AbortSignal;
}

export interface RunOptions extends AttachOptions {
  /** Continues this session. By default each run makes its own. */
  readonly sessionId?: string;
  /** What to do if the session has a run already. Defaults to `reject`. */
  readonly ifBusy?: 'reject' | 'queue' | 'interrupt';
  /** Labels for a new session. */
  readonly metadata?: Readonly<Record<string, string>>;
  /** Repeating a run under one id, from any process, joins the first instead of starting another. */
  readonly requestId?: string;
}

/** Settings, tools and a server. It holds no conversation, so one agent can serve any number of runs at once. */
export class Agent<Output = unknown> {
  readonly #options: AgentOptions<Output>;
  readonly #connection: Connection;
  readonly #tools: ReadonlyMap<string, Tool>;
  readonly #runs = new Set<Run<Output>>();
  readonly #afterTurn: RunPlan<Output>['afterTurn'];
  #settings: wire.AgentSettings | undefined;

  /** `connection` and `afterTurn` are how a session shares its connection and keeps its snapshot. */
  constructor(
    options: AgentOptions<Output> = {},
    connection = new Connection(options),
    afterTurn?: () => Promise<void>,
  ) {
    text('agent', options.agent);
    text('provider.name', options.provider?.name);
    text('provider.apiKey', options.provider?.apiKey);
    this.#options = options;
    this.#connection = connection;
    this.#afterTurn = afterTurn;
    this.#tools = new Map(options.tools?.map((tool) => [tool.name, tool]));
  }

  /** Runs one turn. Rejects with a `FencelineError` if it is refused or fails. */
  async run(prompt: Prompt, options: RunOptions = {}): Promise<RunResult<Output>> {
    return this.#start(prompt, options).result;
  }

  /** Starts one turn, whether or not the stream is ever read. */
  stream(prompt: Prompt, options: RunOptions = {}): RunStream<Output> {
    const events = new EventQueue();
    return new RunStream(this.#start(prompt, options, events), events);
  }

  /** Streams a run from its start, and takes over running its tools and answering its permission requests. */
  attach(runId: string, { signal }: AttachOptions = {}): RunStream<Output> {
    // An agent without tools could only fail the calls that it took from another.
    const executor = this.#tools.size > 0 ? Executor.resume(runId, this.#connection, this.#tools) : undefined;
    const value = { runId: text('runId', runId), executorId: executor?.id, provider: this.#options.provider };
    const events = new EventQueue();
    const plan = { executor, onPermission: this.#permissionHandler(), signal, events };
    return new RunStream(this.#follow({ opening: { case: 'watchRun', value }, ...plan }), events);
  }

  /** Streams a run from its start, and takes no part in it. */
  watch(runId: string): RunStream<Output> {
    const events = new EventQueue();
    const value = { runId: text('runId', runId) };
    return new RunStream(this.#follow({ opening: { case: 'watchRun', value }, events }), events);
  }

  /** Answers a permission request that was deferred. */
  async decide(runId: string, callId: string, decision: Decision): Promise<void> {
    const context = { runId: text('runId', runId), callId: text('callId', callId) };
    await this.#connection.send(decisionCall(context, decision));
  }

  /** Aborts every run that this agent is following. */
  abort(): void {
    for (const run of this.#runs) run.abort();
  }

  #start(prompt: Prompt, options: RunOptions, events?: EventQueue): Run<Output> {
    this.#settings ??= encodeSettings(this.#options);
    const executor = new Executor(this.#connection, this.#tools);
    const value = {
      requestId: text('requestId', options.requestId) || randomId(),
      sessionId: text('sessionId', options.sessionId),
      ...(typeof prompt === 'string' ? { prompt } : { parts: encodeParts(prompt) }),
      settings: this.#settings,
      agent: this.#options.agent,
      executorId: executor.id,
      ifBusy: choice('ifBusy', options.ifBusy, ['reject', 'queue', 'interrupt']),
      provider: this.#options.provider,
      metadata: checkMetadata(options.metadata),
    };
    return this.#follow({
      opening: { case: 'runAgent', value },
      openingBytes: [prompt].flat().reduce((sum, item) => sum + uploadBytes(item), 0),
      prompt,
      executor,
      onPermission: this.#permissionHandler(),
      signal: options.signal,
      events,
    });
  }

  #follow(plan: Omit<RunPlan<Output>, 'connection' | 'output' | 'onClose'>): Run<Output> {
    const run: Run<Output> = new Run({
      ...plan,
      connection: this.#connection,
      output: this.#options.output,
      afterTurn: this.#afterTurn,
      onClose: () => this.#runs.delete(run),
    });
    this.#runs.add(run);
    return run;
  }

  #permissionHandler(): PermissionHandler | undefined {
    const { permission, onPermission } = this.#options;
    return typeof permission === 'function' ? permission : onPermission;
  }
}

function encodeParts(prompt: Exclude<Prompt, string>): MessageInitShape<typeof PartSchema>[] {
  if (!Array.isArray(prompt)) throw invalid('The prompt', 'a string, or an array of strings and attachments');
  return prompt.map((item) => ({
    kind:
      typeof item === 'string' ? { case: 'text', value: item } : { case: 'attachment', value: encodeAttachment(item) },
  }));
}

export function checkMetadata(metadata: Readonly<Record<string, string>> = {}): Record<string, string> {
  for (const [key, value] of Object.entries(metadata)) {
    if (typeof value !== 'string') throw invalid(`The metadata value of ${JSON.stringify(key)}`, 'a string');
  }
  return metadata;
}
