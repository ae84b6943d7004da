import { Code, ConnectError, createClient } from '@connectrpc/connect';
import { HostService, SessionService } from '#proto';
import { type Job, SetupError, type Suite } from '../runner/case.js';
import { Trial } from '../runner/trial.js';
import { bearer, type Connection, connect, type Protocol, probe } from '../wire/connection.js';
import type { ListenOptions } from '../wire/listen.js';
import { traced } from '../wire/traced.js';
import { allPages } from './caller.js';
import { serverCases } from './cases/index.js';
import { FakeAdapters } from './fake-adapter.js';
import { type Deployment, type ServerCase, ServerRig } from './rig.js';

export interface ServerTarget extends ListenOptions {
  readonly url: URL;
  readonly token: string;
  readonly protocols: readonly [Protocol, ...Protocol[]];
  readonly secondToken?: string;
  readonly nodes?: readonly URL[];
  readonly agent?: string;
}

/** Each case, once for each protocol that can carry it. */
export function serverCatalogue(protocols: readonly Protocol[]): (ServerCase & { protocol: Protocol })[] {
  return serverCases.flatMap((test) =>
    [...new Set(protocols)]
      .filter((protocol) => !test.grpcOnly || protocol === 'grpc')
      .map((protocol) => ({ ...test, protocol })),
  );
}

const isLoopback = ({ hostname }: URL): boolean => /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);

/** Checks that every address answers over every protocol, and learns what the token may do. */
export async function openServerSuite(target: ServerTarget): Promise<Suite> {
  const { url, token, secondToken, protocols, nodes = [], agent } = target;
  const connections = new Map<string, Connection>();
  // Without --advertise the runner has only a loopback address, which on another machine names something else.
  const adapters = target.advertise || isLoopback(url) ? new FakeAdapters(target) : undefined;

  function connection(address: URL, protocol: Protocol): Connection {
    const key = `${protocol} ${address}`;
    const found = connections.get(key) ?? connect(address, protocol);
    connections.set(key, found);
    return found;
  }

  async function ping(over: Connection, secret: string, tokenSource: string): Promise<void> {
    await probe(over, { kind: 'a Fenceline server', tokenSource }, (options) =>
      createClient(SessionService, over.transport).listSessions(
        { pageSize: 1 },
        { ...options, headers: bearer(secret) },
      ),
    );
  }

  async function pingAll(): Promise<void> {
    const all = [url, ...nodes].flatMap((address) => protocols.map((protocol) => connection(address, protocol)));
    // The first failure in this order is reported, whichever came first in time.
    const answers = await Promise.allSettled(all.map((over) => ping(over, token, 'FENCELINE_TOKEN')));
    const failed = answers.find((answer) => answer.status === 'rejected');
    if (!failed) return;
    const partly = answers.slice(0, protocols.length).some(({ status }) => status === 'fulfilled');
    throw partly ? new SetupError(`${failed.reason.message} To leave a protocol out, see --protocol.`) : failed.reason;
  }

  async function close(): Promise<void> {
    for (const open of connections.values()) open.close();
    await adapters?.close();
  }

  try {
    await pingAll();
    const first = connection(url, protocols[0]);
    if (secondToken) await ping(first, secondToken, '--second-token');
    const deployment: Deployment = {
      url,
      token,
      secondToken,
      nodes,
      agent,
      adapters,
      isAdmin: await inspect(first, token, agent),
      transport: (address, protocol) => connection(address, protocol).transport,
    };
    const jobs = serverCatalogue(protocols).map(
      (test): Job => ({ ...test, run: async (trial) => test.run(new ServerRig(deployment, test.protocol, trial)) }),
    );
    return { jobs, probe: pingAll, close };
  } catch (error) {
    await close();
    throw error;
  }
}

const INSPECT_MS = 10_000;

/** Refuses an agent that could cost money, and says whether the token is an admin's. */
async function inspect({ transport }: Connection, token: string, agent: string | undefined): Promise<boolean> {
  const host = createClient(HostService, traced(transport, new Trial(), token));
  const options = { timeoutMs: INSPECT_MS };
  if (agent !== undefined) {
    const pages = await allPages((pageToken) => host.listAgents({ pageToken }, options));
    const { settings } = pages.flatMap(({ agents }) => agents).find(({ name }) => name === agent) ?? {};
    if (settings?.model !== 'scripted' || settings.tools?.tools.length) {
      throw new SetupError(
        `--agent must name a host agent on the scripted model with no tools, and ${agent} is not one.`,
      );
    }
  }
  try {
    await host.listTokens({ pageSize: 1 }, options);
    return true;
  } catch (error) {
    if ([Code.PermissionDenied, Code.Unimplemented].includes(ConnectError.from(error).code)) return false;
    throw error;
  }
}
