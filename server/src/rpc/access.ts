import type { DescMessage, DescMethod, Message, MessageShape } from '@bufbuild/protobuf';
import {
  AgentService,
  ArtifactService,
  HostService,
  ModelContextService,
  ScheduleService,
  Scope,
  SessionService,
} from '#proto';
import type { Credential } from '../auth/credential.js';
import { Refusal } from '../errors.js';
import { parseRunId } from '../loop/ids.js';
import { Health } from './standard/gen/health/v1/health_pb.js';
import { ServerReflection } from './standard/gen/reflection/v1/reflection_pb.js';
import { ServerReflection as AlphaReflection } from './standard/gen/reflection/v1alpha/reflection_pb.js';

/** Each scope may do what those after it may. An adapter has a context token instead. */
export type Access = 'admin' | 'run' | 'session' | 'adapter' | 'anyone';

type Session = NonNullable<Credential['session']>;

interface Rule {
  readonly access: Access;
  /** Whether a request stays within a session token's session. */
  within?(request: Message, session: Session): boolean;
}

const needing = (access: Access, ...methods: DescMethod[]): [DescMethod, Rule][] =>
  methods.map((method) => [method, { access }]);

const inSession = <Input extends DescMessage>(
  method: DescMethod & { readonly input: Input },
  within: (request: MessageShape<Input>, session: Session) => boolean,
): [DescMethod, Rule] => [method, { access: 'session', within }];

const ownSession = ({ sessionId }: { sessionId: string }, { id }: Session): boolean => sessionId === id;
const ownRun = ({ runId }: { runId: string }, { id }: Session): boolean => parseRunId(runId)?.sessionId === id;

const agents = AgentService.method;
const sessions = SessionService.method;
const artifacts = ArtifactService.method;
const schedules = ScheduleService.method;
const host = HostService.method;
const context = ModelContextService.method;

/** Who may call what. A method that is not here is refused to everyone. */
const rules = new Map<DescMethod, Rule>([
  ...needing('admin', host.listTokens, host.revokeToken, host.registerAdapter, host.unregisterAdapter),
  ...needing('run', host.listModels, host.listAgents, host.createToken, artifacts.putArtifact),
  ...needing('run', sessions.createSession, sessions.listSessions, sessions.forkSession, sessions.deleteSession),
  ...needing('run', sessions.exportSession, sessions.importSession),
  ...needing('run', schedules.putSchedule, schedules.getSchedule, schedules.listSchedules),
  ...needing('run', schedules.deleteSchedule, schedules.triggerSchedule),
  ...needing('run', ...ServerReflection.methods, ...AlphaReflection.methods),
  inSession(agents.runAgent, ownSession),
  inSession(agents.listRuns, ownSession),
  inSession(sessions.getSession, ownSession),
  inSession(sessions.listMessages, ownSession),
  inSession(agents.watchRun, ownRun),
  inSession(agents.getRun, ownRun),
  inSession(agents.abortRun, ownRun),
  inSession(agents.releaseRun, ownRun),
  inSession(agents.submitToolResult, ownRun),
  inSession(agents.decidePermission, (request, session) => session.canApprove && ownRun(request, session)),
  // Each call in an Exchange is checked as its own method, and an artifact is looked for within the session.
  ...needing('session', agents.exchange, artifacts.readArtifact),
  ...needing('adapter', context.fence, context.read, context.put),
  ...needing('anyone', ...Health.methods),
]);

const scopes: Partial<Record<Access, readonly Scope[]>> = {
  admin: [Scope.ADMIN],
  run: [Scope.ADMIN, Scope.RUN],
  session: [Scope.ADMIN, Scope.RUN, Scope.SESSION],
};

export const accessOf = (method: DescMethod): Access | undefined => rules.get(method)?.access;

/** Without a request, it checks what can be known before one is read. */
export function authorize(credential: Credential, method: DescMethod, request?: Message): void {
  credential.use();
  const { scope, session } = credential;
  const rule = rules.get(method);
  if (!rule || !scopes[rule.access]?.includes(scope)) {
    throw new Refusal('forbidden', `A token of scope ${Scope[scope]} cannot call ${method.name}`);
  }
  if (session && request && rule.within?.(request, session) === false) {
    const unless = method === agents.decidePermission ? ', and only if it was made with can_approve' : '';
    throw new Refusal('forbidden', `The token can call ${method.name} only for the session ${session.id}${unless}`);
  }
}
