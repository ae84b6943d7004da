import { Agent, type AgentOptions, type AttachOptions, checkMetadata, type RunOptions } from './agent.js';
import type { Prompt } from './attachments.js';
import { Connection } from './connection/connection.js';
import type { Checkpoint } from './connection/platform.js';
import { listMessages, type SessionMessage } from './messages.js';
import type { Decision } from './permission.js';
import { randomId } from './random-id.js';
import type { RunResult } from './run/result.js';
import type { RunStream } from './run/run-stream.js';
import { type CheckpointOptions, checkpointsOf, decodeSession, type SessionInfo } from './sessions.js';
import { count, encodeSettings } from './settings.js';

export interface SessionOptions<Output = unknown> extends AgentOptions<Output>, CheckpointOptions {
  /** Labels to find a new session by. */
  readonly metadata?: Readonly<Record<string, string>>;
  /** The default for this session's turns. */
  readonly ifBusy?: RunOptions['ifBusy'];
}

export type TurnOptions = Omit<RunOptions, 'sessionId' | 'metadata'>;

/** A conversation, which lives on the server. Get one from `createSession` or `Session.resume`. */
export class Session<Output = unknown> {
  readonly #options: SessionOptions<Output>;
  readonly #connection: Connection;
  readonly #agent: Agent<Output>;
  readonly #checkpoint: Checkpoint | undefined;

  private constructor(
    readonly id: string,
    options: SessionOptions<Output>,
    connection: Connection,
  ) {
    this.#options = options;
    this.#connection = connection;
    const checkpoint = checkpointsOf(options)?.of(id, connection, options);
    this.#checkpoint = checkpoint;
    this.#agent = new Agent(options, connection, checkpoint && (() => checkpoint.save()));
  }

  /** Makes an empty session. Bad settings are refused here, before any turn. */
  static async create<Output = unknown>(options: SessionOptions<Output> = {}): Promise<Session<Output>> {
    const { agent, provider } = options;
    const metadata = checkMetadata(options.metadata);
    const request = { requestId: randomId(), settings: encodeSettings(options), agent, provider, metadata };
    const connection = new Connection(options);
    await checkpointsOf(options)?.prepare();
    const { session } = await connection.call(({ sessions }, call) => sessions.createSession(request, call));
    return new Session(decodeSession(session).id, options, connection).#saved();
  }

  /**
   * Settings that are left out keep their values. Pass tools, handlers and `provider` again: none is stored.
   * With `checkpointDir`, the server gets from the snapshot whatever it lacks of the session.
   */
  static async resume<Output = unknown>(id: string, options: SessionOptions<Output> = {}): Promise<Session<Output>> {
    const session = new Session(id, options, new Connection(options));
    await (session.#checkpoint?.resume() ?? session.info());
    return session;
  }

  async send(prompt: Prompt, options?: TurnOptions): Promise<RunResult<Output>> {
    return this.stream(prompt, options);
  }

  stream(prompt: Prompt, options: TurnOptions = {}): RunStream<Output> {
    const ifBusy = options.ifBusy ?? this.#options.ifBusy;
    return this.#agent.stream(prompt, { ...options, ifBusy, sessionId: this.id });
  }

  attach(runId: string, options?: AttachOptions): RunStream<Output> {
    return this.#agent.attach(runId, options);
  }

  decide(runId: string, callId: string, decision: Decision): Promise<void> {
    return this.#agent.decide(runId, callId, decision);
  }

  /** Aborts the turns that this object is following. */
  abort(): void {
    this.#agent.abort();
  }

  async info(): Promise<SessionInfo> {
    const request = { sessionId: this.id };
    const { session } = await this.#connection.call(({ sessions }, call) => sessions.getSession(request, call));
    return decodeSession(session);
  }

  /** The whole history, or one turn of it. */
  async messages({ turn }: { turn?: number } = {}): Promise<SessionMessage[]> {
    return listMessages(this.#connection, this.id, count('turn', turn) ?? 0);
  }

  /** A new session that continues from the end of a finished turn, by default the last. */
  async fork({ turn, metadata }: { turn?: number; metadata?: Record<string, string> } = {}): Promise<Session<Output>> {
    const request = {
      requestId: randomId(),
      sessionId: this.id,
      turn: count('turn', turn),
      metadata: checkMetadata(metadata),
    };
    const { session } = await this.#connection.call(({ sessions }, call) => sessions.forkSession(request, call));
    return new Session(decodeSession(session).id, this.#options, this.#connection).#saved();
  }

  /** Removes the session, its content and its snapshot for good. Its forks stay whole. */
  async delete(): Promise<void> {
    await this.#connection.call(({ sessions }, call) => sessions.deleteSession({ sessionId: this.id }, call));
    await this.#checkpoint?.remove();
  }

  async #saved(): Promise<this> {
    await this.#checkpoint?.save();
    return this;
  }
}

export const createSession = Session.create;
