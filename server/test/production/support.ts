import { Readable } from 'node:stream';
import { ConnectError } from '@connectrpc/connect';
import { createConnectTransport, createGrpcTransport, createGrpcWebTransport } from '@connectrpc/connect-node';
import { connect } from '#client';
import * as proto from '#proto';
import { ErrorDetailSchema, ModelService, Scope } from '#proto';

/** Every RPC that a server serves, from the descriptors, so that a new one joins the tests. */
export const methods = Object.values(proto)
  .filter((value) => value?.kind === 'service' && value !== ModelService)
  .flatMap((service) => service.methods);

export const scripted = (script = [], settings = {}) => ({
  model: 'scripted',
  paramsJson: JSON.stringify({ script }),
  ...settings,
});

export const hostAgent = { model: 'scripted', systemPrompt: 'The house rules' };

export const transports = {
  connect: (baseUrl, options = {}) => createConnectTransport({ baseUrl, httpVersion: '1.1', ...options }),
  grpc: (baseUrl, options = {}) => createGrpcTransport({ baseUrl, idleConnectionTimeoutMs: 500, ...options }),
  grpcWeb: (baseUrl, options = {}) => createGrpcWebTransport({ baseUrl, httpVersion: '1.1', ...options }),
};

/** Makes a token, and clients that use it. */
export async function mint({ url, token: maker }, fields = {}) {
  const { token, secret } = await connect({ url, token: maker }).host.createToken({
    token: { scope: Scope.RUN, ...fields },
  });
  return { id: token.id, url, token: secret, made: token, ...connect({ url, token: secret }) };
}

/** Calls any method, and resolves to its first reply. */
export async function callMethod(transport, method, token, request = {}) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const left = new AbortController();
  try {
    if (method.methodKind === 'unary')
      return (await transport.unary(method, left.signal, undefined, headers, request)).message;
    const { message } = await transport.stream(method, left.signal, undefined, headers, Readable.from([request]));
    return (await message[Symbol.asyncIterator]().next()).value;
  } finally {
    left.abort();
  }
}

export function refusalOf(error) {
  const { rawMessage: message } = ConnectError.from(error);
  const [{ code, limit, retryAfterMs } = { code: `uncoded: ${error}` }] =
    ConnectError.from(error).findDetails(ErrorDetailSchema);
  return { code, limit, retryAfterMs, message };
}

/** How a call ended: its refusal, or the code `ok`. */
export const outcome = (call) => call.then(() => ({ code: 'ok' }), refusalOf);

export const codeOf = async (call) => (await outcome(call)).code;

/** Reads a run's stream up to a frame, and leaves it open. */
export async function openUntil(stream, kind = 'accepted') {
  const iterator = stream[Symbol.asyncIterator]();
  const frames = [];
  while (frames.at(-1)?.kind.case !== kind) frames.push((await iterator.next()).value);
  const { runId, sessionId } = frames[0].kind.value;
  return { runId, sessionId, frame: frames.at(-1).kind.value, rest: { [Symbol.asyncIterator]: () => iterator } };
}

export async function scrape({ url, token }) {
  return (await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${token}` } })).text();
}

/** One series, as in `fenceline_runs`. */
export async function metric(server, series) {
  const line = (await scrape(server)).split('\n').find((other) => other.startsWith(`${series} `));
  return Number(line?.split(' ').at(-1));
}
