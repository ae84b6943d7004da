import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { create } from '@bufbuild/protobuf';
import { connectNodeAdapter } from '@connectrpc/connect-node';
import { createServer } from '@httptoolkit/httpolyglot';
import { ContextGrantSchema, ModelContextService } from '#proto';
import { Refusal } from '../../src/errors.js';
import type { Model, ModelContext } from '../../src/models/model.js';
import { remote } from '../../src/models/remote/index.js';
import { type ServeModelOptions, serveModel } from '../../src/models/remote/serve-model.js';
import { reservePort } from './ports.js';

/** Serves `routes` over HTTP/1.1 and HTTP/2 on a free loopback port. */
export async function serveRoutes(routes: Parameters<typeof connectNodeAdapter>[0]['routes']) {
  const sockets = new Set();
  const server = createServer({ http2: { maxSessionMemory: 4096 } }, connectNodeAdapter({ routes }));
  server.on('connection', (socket) => sockets.add(socket.setNoDelay()));
  await once(server.listen(await reservePort(), '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

/** A ModelContextService that forwards each call to the ModelContext that its token was granted for. */
export async function serveContexts() {
  const contexts = new Map<string, ModelContext>();
  const contextOf = (call) => {
    const context = contexts.get(call.requestHeader.get('authorization'));
    return context ?? unwrap({ ok: false, error: { code: 'unauthenticated' } });
  };
  const unwrap = (result) => {
    if (!result.ok) throw new Refusal(result.error.code, result.error.code).toConnectError();
    return result.value;
  };
  const { url, close } = await serveRoutes((router) =>
    router.service(ModelContextService, {
      fence: async (_, call) => unwrap(await contextOf(call).fence()) ?? {},
      async *read({ ref }, call) {
        const data = unwrap(await contextOf(call).read(ref));
        for (let at = 0; at < data.length; at += 1 << 20) yield { data: data.subarray(at, at + (1 << 20)) };
      },
      put: async ({ data, mediaType }, call) => ({ ref: await contextOf(call).put(data, mediaType || undefined) }),
    }),
  );
  const grant = (context: ModelContext): ModelContext => {
    const { sessionId, epoch } = context;
    const token = randomUUID();
    contexts.set(`Bearer ${token}`, context);
    return Object.create(context, { grant: { value: create(ContextGrantSchema, { url, token, sessionId, epoch }) } });
  };
  return { grant, close };
}

/** The same model behind `serveModel` and `remote()`. It takes any ModelContext, with or without a grant. */
export async function throughServeModel(inner: Model, options: Partial<ServeModelOptions> = {}) {
  const token = randomUUID();
  const contexts = await serveContexts();
  const served = await serveModel(inner, { port: await reservePort(), token, ...options });
  const client = await remote({ url: served.url, token });
  const granted = (context: ModelContext) => (context.grant ? context : contexts.grant(context));
  const model: Required<Model> = {
    info: client.info,
    send: (request, context, call) => client.send(request, granted(context), call),
    lookup: (requestId, context, call) => client.lookup(requestId, granted(context), call),
    cancel: (requestId) => client.cancel(requestId),
  };
  return {
    model,
    async close() {
      await served.close();
      contexts.close();
    },
  };
}
