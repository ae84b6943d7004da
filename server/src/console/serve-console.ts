import { Scope } from '#proto';
import type { Keyring } from '../auth/keyring.js';
import { bearerOf } from '../auth/secrets.js';
import { Refusal } from '../errors.js';
import type { HttpRequest, HttpResponse } from '../net/listen.js';
import type { Node } from '../runtime/node.js';
import { consoleFile } from './files.js';
import { signIn, signInLink, signOut } from './sign-in.js';

const policy = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "connect-src 'self'",
  // Artifacts come through an RPC, and are shown from memory.
  "img-src 'self' blob:",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
];

const everyAnswer = {
  'content-security-policy': policy.join('; '),
  'content-type': 'text/plain; charset=utf-8',
  'cache-control': 'no-store',
  'cross-origin-opener-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};

interface Answer {
  readonly status: number;
  readonly headers?: Record<string, string>;
  readonly body?: string | Buffer;
}

export const isConsolePath = (path = ''): boolean => path === '/' || /^\/console(\/|$)/.test(path);

/** The files hold no data, so they need no token. */
export async function serveConsole(
  node: Node,
  keyring: Keyring,
  request: HttpRequest,
  response: HttpResponse,
): Promise<void> {
  const answering = answer(node, keyring, request).catch((error: unknown): Answer => {
    if (error instanceof Refusal && error.code === 'unauthenticated') return { status: 401, body: error.message };
    node.logger.warn({ err: error }, 'The console could not be served');
    return { status: 503, body: "The console is unavailable. The server's log says why.\n" };
  });
  const { status, headers, body = '' } = await answering;
  response.statusCode = status;
  for (const [name, value] of Object.entries({ ...everyAnswer, ...headers })) response.setHeader(name, value);
  response.end(body);
}

async function answer(node: Node, keyring: Keyring, { method, url = '', headers }: HttpRequest): Promise<Answer> {
  const name = /^\/console\/([^?]*)/.exec(url)?.[1];
  const bearer = bearerOf(headers.authorization);
  if (method === 'POST' && name === 'link') {
    // A code buys a token, and only an admin may make tokens.
    const { scope, tokenId } = await keyring.authenticate(bearer);
    if (scope !== Scope.ADMIN) return { status: 403, body: 'A sign-in link needs an admin token\n' };
    // The token that the code buys is logged as root's, so only this line leads back to its maker.
    node.logger.info({ by: tokenId }, 'Console link created');
    return { status: 200, body: await signInLink(node, '') };
  }
  if (method === 'POST' && name === 'sign-in') {
    const token = await signIn(node, bearer);
    return token ? { status: 200, body: token } : { status: 401, body: 'The code is wrong, used or too old\n' };
  }
  if (method === 'POST' && name === 'sign-out') {
    await signOut(node, bearer);
    return { status: 204 };
  }
  if (method !== 'GET' && method !== 'HEAD') return { status: 405, headers: { allow: 'GET, HEAD' } };
  if (name === undefined) return { status: 302, headers: { location: '/console/' } };

  const { type, etag, plain, gzipped } = await consoleFile(name);
  const about = { 'content-type': type, 'cache-control': 'no-cache', etag, vary: 'accept-encoding' };
  if (headers['if-none-match'] === etag) return { status: 304, headers: about };
  if (!/\bgzip\b/.test(String(headers['accept-encoding']))) return { status: 200, headers: about, body: plain };
  return { status: 200, headers: { ...about, 'content-encoding': 'gzip' }, body: gzipped };
}
