/** A link's code is traded, once, for a token. Both live in the database, so any node honours them. */
import { randomBytes } from 'node:crypto';
import { create } from '@bufbuild/protobuf';
import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { Scope, TokenSchema } from '#proto';
import { Credential, rootGrant } from '../auth/credential.js';
import { hashOf, TOKEN_FORM } from '../auth/secrets.js';
import { createToken, revokeToken } from '../auth/tokens.js';
import type { Node } from '../runtime/node.js';
import { insertCode, takeCode } from '../store/sign-in-codes.js';
import { findTokens } from '../store/tokens.js';

const CODE_LIFETIME_MS = 10 * 60_000;
const TOKEN_LIFETIME_MS = 12 * 3_600_000;
const TOKEN_NAME = 'console';
const CODE_FORM = /^[\w-]{32}$/;

const root = new Credential(rootGrant);

/** The code is in the fragment, which a browser sends to no server or proxy. */
export async function signInLink({ database }: Node, url: string): Promise<string> {
  const code = randomBytes(24).toString('base64url');
  await insertCode(database, hashOf(code), CODE_LIFETIME_MS);
  return `${url.replace(/\/+$/, '')}/console/#code=${code}`;
}

/** Resolves to a token's secret, or to nothing for a code that is unknown, used or too old. */
export async function signIn(node: Node, code: string): Promise<string | undefined> {
  if (!CODE_FORM.test(code) || !(await takeCode(node.database, hashOf(code)))) return undefined;
  const expiresAt = timestampFromMs(Date.now() + TOKEN_LIFETIME_MS);
  return (await createToken(node, root, create(TokenSchema, { name: TOKEN_NAME, scope: Scope.RUN, expiresAt }))).secret;
}

/** Revokes a token that `signIn` made. Any other may be in use elsewhere, and stays. */
export async function signOut(node: Node, secret: string): Promise<void> {
  const [token] = TOKEN_FORM.test(secret) ? await findTokens(node.database, [hashOf(secret)]) : [];
  if (token?.name === TOKEN_NAME && token.expiresAt) await revokeToken(node, new Credential(token), token.id);
}
