import { type Client, createClient, type Transport } from '@connectrpc/connect';
import { ConfigError } from '../errors.js';
import { AgentService } from '../gen/fenceline/v1/agent_pb.js';
import { ArtifactService } from '../gen/fenceline/v1/artifact_pb.js';
import { HostService } from '../gen/fenceline/v1/host_pb.js';
import { ScheduleService } from '../gen/fenceline/v1/schedule_pb.js';
import { SessionService } from '../gen/fenceline/v1/session_pb.js';
import { type Address, platform } from './platform.js';

const defaultUrl = 'http://127.0.0.1:7411';

export interface ServerOptions {
  /** Defaults to `FENCELINE_URL`, then to the address in a local server's connection file. */
  readonly url?: string;
  /** Defaults to `FENCELINE_TOKEN`, then to the connection file's, if `url` is that file's address. */
  readonly token?: string;
  /** A Connect transport to use in place of `url`. It gets no token but an explicit one. */
  readonly transport?: Transport;
}

/** What agents and sessions call. A bundle that uses nothing else leaves the other services out. */
export interface RunServices {
  readonly agents: Client<typeof AgentService>;
  readonly sessions: Client<typeof SessionService>;
  readonly artifacts: Client<typeof ArtifactService>;
}

export interface Services extends RunServices {
  readonly schedules: Client<typeof ScheduleService>;
  readonly host: Client<typeof HostService>;
}

/** The generated clients, with the token applied. They do not retry, and they throw `ConnectError`. */
export function connect(options: ServerOptions = {}): Services {
  const transport = transportTo(addressOf(options), options.transport);
  return {
    ...runServices(transport),
    schedules: createClient(ScheduleService, transport),
    host: createClient(HostService, transport),
  };
}

export function runServices(transport: Transport): RunServices {
  return {
    agents: createClient(AgentService, transport),
    sessions: createClient(SessionService, transport),
    artifacts: createClient(ArtifactService, transport),
  };
}

export function addressOf(options: ServerOptions): Address {
  const { url = defaultUrl, token } = options.transport ? options : platform.locate(options);
  return { url: checkUrl(url), token: checkToken(token?.trim()) };
}

export function transportTo({ url, token }: Address, transport = platform.transport(url)): Transport {
  if (!token) return transport;
  const authorise = (init: HeadersInit | undefined): Headers => {
    const headers = new Headers(init);
    headers.set('authorization', `Bearer ${token}`);
    return headers;
  };
  return {
    unary: (method, signal, timeoutMs, headers, ...rest) =>
      transport.unary(method, signal, timeoutMs, authorise(headers), ...rest),
    stream: (method, signal, timeoutMs, headers, ...rest) =>
      transport.stream(method, signal, timeoutMs, authorise(headers), ...rest),
  };
}

// Neither check quotes the value, which may hold a secret.
function checkUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search) {
    throw new ConfigError('invalid_url', `The server's url must look like ${defaultUrl}, with no user or query`);
  }
  return url.origin + url.pathname.replace(/\/+$/, '');
}

function checkToken(token: string | undefined): string | undefined {
  if (!token || /^[ -~]+$/.test(token)) return token;
  throw new ConfigError('invalid_token', 'The token has a character that a header cannot carry');
}
