import type { ConnectRouter } from '@connectrpc/connect';
import { connectNodeAdapter } from '@connectrpc/connect-node';
import type { Keyring } from '../auth/keyring.js';
import { isConsolePath, serveConsole } from '../console/serve-console.js';
import type { HttpHandler, HttpRequest, HttpResponse } from '../net/listen.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Page } from './metrics-page.js';

/** Connect, gRPC and gRPC-Web, and the plain pages beside them. */
export function httpHandler(
  runtime: Runtime,
  keyring: Keyring,
  routes: (router: ConnectRouter) => void,
  metrics: Page,
): HttpHandler {
  function servePage(request: HttpRequest, response: HttpResponse): void {
    const path = request.url?.split('?', 1)[0];
    if (path === '/healthz') reply(response, 200, 'ok');
    else if (path === '/readyz') reply(response, runtime.ready ? 200 : 503, runtime.ready ? 'ready' : 'not ready');
    else if (path === '/metrics') void metrics(request).then(([status, text]) => reply(response, status, text));
    else if (isConsolePath(path)) void serveConsole(runtime.node, keyring, request, response);
    else reply(response, 404, 'not found');
  }

  const serve = connectNodeAdapter({
    routes,
    fallback: (request, response) => servePage(request, response as HttpResponse),
    readMaxBytes: runtime.node.limits.requestBytes,
    // Compressing a stream of small frames costs more time than it saves.
    compressMinBytes: Number.MAX_SAFE_INTEGER,
    // A misspelt setting must not silently become a default.
    jsonOptions: { ignoreUnknownFields: false },
  });
  return (request, response) => {
    if (!runtime.ready) closeAfterReply(request, response);
    serve(request, response);
  };
}

/** A TCP load balancer can send a caller to another node only once it connects again. */
function closeAfterReply(request: HttpRequest, response: HttpResponse): void {
  if ('stream' in request) request.stream.session?.close();
  else response.setHeader('connection', 'close');
}

function reply(response: HttpResponse, status: number, text: string): void {
  response.statusCode = status;
  response.setHeader('content-type', 'text/plain; version=0.0.4; charset=utf-8');
  response.end(`${text.trimEnd()}\n`);
}
