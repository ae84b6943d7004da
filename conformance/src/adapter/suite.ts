import type { IncomingMessage, ServerResponse } from 'node:http';
import { createClient } from '@connectrpc/connect';
import { connectNodeAdapter } from '@connectrpc/connect-node';
import { type ModelInfo, ModelService } from '#proto';
import { SetupError, type Suite } from '../runner/case.js';
import { Trial } from '../runner/trial.js';
import { bearer, connect, probe } from '../wire/connection.js';
import { type ListenOptions, listen } from '../wire/listen.js';
import { describeError } from '../wire/traced.js';
import { adapterCases } from './cases/index.js';
import { type Context, serveContexts } from './context.js';
import type { Dialect } from './dialects/dialect.js';
import { AdapterRig, type Bench } from './rig.js';
import { Upstream } from './upstream.js';

export interface AdapterTarget extends ListenOptions {
  readonly url: URL;
  readonly token: string;
}

const FIRST_SEND_MS = 10_000;
const expectation = { kind: 'a model adapter', tokenSource: 'FENCELINE_ADAPTER_TOKEN' };

/** Starts the host and the provider that the adapter talks to, and checks that it does talk to them. */
export async function openAdapterSuite(target: AdapterTarget): Promise<Suite> {
  const contexts = new Map<string, Context>();
  const upstream = new Upstream();
  const handler = connectNodeAdapter({
    routes: (router) => serveContexts(router, contexts),
    fallback: (request, response) => upstream.handle(request as IncomingMessage, response as ServerResponse),
  });
  const listener = await listen(handler, target);
  const connection = connect(target.url, 'grpc');
  const { transport } = connection;
  const { token } = target;

  async function getInfo(): Promise<ModelInfo> {
    const { info } = await probe(connection, expectation, (options) =>
      createClient(ModelService, transport).getInfo({}, { ...options, headers: bearer(token) }),
    );
    if (!info) throw new SetupError(`${target.url} answered GetInfo without a ModelInfo.`);
    return info;
  }

  async function close(): Promise<void> {
    connection.close();
    await listener.close();
  }

  try {
    const cold: Bench = { transport, token, info: await getInfo(), contextUrl: listener.url, contexts, upstream };
    const bench = { ...cold, dialect: await firstSend(cold) };
    const jobs = adapterCases.map((test) => ({
      ...test,
      run: (trial: Trial) => test.run(new AdapterRig(bench, trial)),
    }));
    return { jobs, probe: async () => void (await getInfo()), close };
  } catch (error) {
    await close();
    throw error;
  }
}

/** An adapter that still points at a real provider makes this one small request, and no more. */
async function firstSend(bench: Bench): Promise<Dialect> {
  const trial = new Trial();
  const sending = new AdapterRig(bench, trial).send();
  await trial.within(FIRST_SEND_MS, () => sending.ended);
  const { items, error, sides } = sending;
  await trial.end();
  const [request] = sides.upstream;
  if (request) return request.dialect;

  const last = items.at(-1)?.kind;
  const said =
    last?.case === 'rejected' ? last.value.message : error ? describeError(error) : (last?.case ?? 'nothing');
  const { contextUrl, upstream } = bench;
  const advice = upstream.lastStray
    ? `The adapter's request ${upstream.lastStray}.`
    : sides.context.fencesAsked > 0
      ? `The adapter sent nothing to the runner's provider. Set its base URL to ${contextUrl} (OpenAI: ${contextUrl}/v1).`
      : `The adapter called neither Fence nor the provider at ${contextUrl}. If it cannot reach that, see --advertise.`;
  throw new SetupError(`${advice} It answered: ${said}`);
}
