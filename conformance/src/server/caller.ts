import type { MessageInitShape } from '@bufbuild/protobuf';
import { type Client, createClient, type Transport } from '@connectrpc/connect';
import {
  AgentService,
  type ArtifactRef,
  ArtifactService,
  type Attempt,
  type DecidePermissionRequestSchema,
  type Dispatch,
  HostService,
  type Message,
  type PermissionRequest,
  type Run,
  type RunAgentRequestSchema,
  ScheduleService,
  type Session,
  SessionService,
  type SubmitToolResultRequestSchema,
  type TimelineItem,
  type WatchRunRequestSchema,
} from '#proto';
import { present } from '../runner/expect.js';
import type { Trial } from '../runner/trial.js';
import { unique } from '../wire/content.js';
import { collect } from '../wire/inbox.js';
import { RunStream } from './run-stream.js';
import { type Fields, type Settings, toWire } from './script.js';

export type RunFields = Fields<MessageInitShape<typeof RunAgentRequestSchema>>;
export type Outcome = Fields<MessageInitShape<typeof SubmitToolResultRequestSchema>>;
export type Decision = Fields<MessageInitShape<typeof DecidePermissionRequestSchema>>;

export const output = (value: string): Outcome => ({ outcome: { case: 'outputJson', value } });
export const failure = (value: string): Outcome => ({ outcome: { case: 'error', value } });

/** How a caller answers a run. By default every tool returns "ok" and every request is approved. */
export interface Answers {
  tool?(dispatch: Dispatch): Outcome;
  decide?(request: PermissionRequest): Decision;
}

const LABEL = 'fenceline-conformance';

/** One token on one node, with the calls that most cases make. */
export class Caller {
  readonly agents: Client<typeof AgentService>;
  readonly sessions: Client<typeof SessionService>;
  readonly artifacts: Client<typeof ArtifactService>;
  readonly schedules: Client<typeof ScheduleService>;
  readonly host: Client<typeof HostService>;
  /** Every session that the case makes carries this, and nothing else is ever deleted. */
  readonly label: Readonly<Record<string, string>>;
  readonly executorId: string;

  constructor(
    readonly transport: Transport,
    readonly trial: Trial,
    readonly caseId: string = unique(),
  ) {
    this.agents = createClient(AgentService, transport);
    this.sessions = createClient(SessionService, transport);
    this.artifacts = createClient(ArtifactService, transport);
    this.schedules = createClient(ScheduleService, transport);
    this.host = createClient(HostService, transport);
    this.label = { [LABEL]: caseId };
    this.executorId = `${caseId}-executor`;
  }

  request(settings: Settings = {}, fields: RunFields = {}): RunFields {
    return {
      prompt: 'Hello.',
      executorId: this.executorId,
      metadata: this.label,
      settings: toWire(settings),
      ...fields,
    };
  }

  /** Starts a run as its executor, and leaves the answering to the case. */
  start(settings?: Settings, fields?: RunFields): RunStream {
    return new RunStream(this.trial, (options) => this.agents.runAgent(this.request(settings, fields), options));
  }

  watch(runId: string, fields: Fields<MessageInitShape<typeof WatchRunRequestSchema>> = {}): RunStream {
    return new RunStream(this.trial, (options) => this.agents.watchRun({ runId, ...fields }, options));
  }

  /** Runs a turn to its end. */
  run(settings?: Settings, fields?: RunFields, answers?: Answers): Promise<RunStream> {
    return this.serve(this.start(settings, fields), answers);
  }

  /** Answers a stream's dispatches and permission requests until it ends. */
  async serve(stream: RunStream, { tool, decide }: Answers = {}): Promise<RunStream> {
    for (let index = 0; ; index++) {
      const frame = await stream.watch('the end of the run', () => stream.items[index]);
      if (!frame) return stream.finished();
      const { kind } = frame;
      if (kind.case === 'dispatch') await this.submit(stream, kind.value.callId, tool?.(kind.value));
      const request = kind.case === 'waiting' ? kind.value.permissionRequest : undefined;
      if (request) await this.decide(stream, request.id, decide?.(request));
    }
  }

  async submit({ ids }: RunStream, callId: string, outcome: Outcome = output('"ok"')): Promise<void> {
    await this.agents.submitToolResult({ runId: ids.runId, callId, executorId: this.executorId, ...outcome });
  }

  async decide({ ids }: RunStream, callId: string, decision: Decision = { approved: true }): Promise<void> {
    await this.agents.decidePermission({ runId: ids.runId, callId, ...decision });
  }

  async abort(stream: RunStream): Promise<void> {
    await this.agents.abortRun({ runId: (await stream.accepted()).runId });
  }

  async getRun(runId: string): Promise<Run> {
    return present('the run', (await this.agents.getRun({ runId })).run);
  }

  async timeline({ ids: { runId } }: RunStream): Promise<TimelineItem[]> {
    const pages = await allPages((pageToken) => this.agents.getRun({ runId, timeline: true, pageToken }));
    return pages.flatMap(({ timeline }) => timeline);
  }

  async attempts(stream: RunStream): Promise<Attempt[]> {
    return (await this.timeline(stream)).flatMap(({ kind }) => (kind.case === 'attempt' ? [kind.value] : []));
  }

  async createSession(settings: Settings = {}, requestId = ''): Promise<Session> {
    const { session } = await this.sessions.createSession({
      requestId,
      settings: toWire(settings),
      metadata: this.label,
    });
    return present('the session', session);
  }

  async getSession(sessionId: string): Promise<Session> {
    return present('the session', (await this.sessions.getSession({ sessionId })).session);
  }

  async messages(
    sessionId: string,
    fields: { pageSize?: number; turn?: number; newestFirst?: boolean } = {},
  ): Promise<Message[]> {
    const pages = await allPages((pageToken) => this.sessions.listMessages({ sessionId, pageToken, ...fields }));
    return pages.flatMap(({ messages }) => messages);
  }

  /** The texts that the model gets on a session's next turn, which this takes. */
  async modelSees(sessionId: string): Promise<string> {
    const next = await this.run({ script: [{ echo: 'history' }] }, { sessionId });
    return (await next.endsWith('done END_TURN')).text;
  }

  async put(data: Uint8Array, mediaType: string): Promise<ArtifactRef> {
    return present('the ref', (await this.artifacts.putArtifact({ data, mediaType })).ref);
  }

  async read(ref: ArtifactRef | undefined): Promise<Buffer> {
    return Buffer.concat((await collect(this.artifacts.readArtifact({ ref }))).map(({ data }) => data));
  }

  /** The label is checked here too, so a server that ignores the filter loses nothing to the cleanup. */
  async ownSessions(): Promise<Session[]> {
    const { sessions } = await this.sessions.listSessions({ metadata: this.label, pageSize: 500 });
    return sessions.filter(({ metadata }) => metadata[LABEL] === this.caseId);
  }

  async deleteOwnSessions(): Promise<void> {
    for (const { id } of await this.ownSessions()) await this.sessions.deleteSession({ sessionId: id });
  }
}

export async function allPages<Page extends { nextPageToken: string }>(
  fetchPage: (pageToken: string) => Promise<Page>,
): Promise<Page[]> {
  const pages = [await fetchPage('')];
  for (let token = pages[0]?.nextPageToken; token; token = pages.at(-1)?.nextPageToken)
    pages.push(await fetchPage(token));
  return pages;
}
