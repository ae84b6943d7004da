/** Making, listing and revoking tokens. */
import { randomBytes } from 'node:crypto';
import { create } from '@bufbuild/protobuf';
import { timestampFromDate, timestampMs } from '@bufbuild/protobuf/wkt';
import { type ListTokensRequest, Scope, type Token, TokenSchema } from '#proto';
import { quote, Refusal } from '../errors.js';
import type { Node } from '../runtime/node.js';
import { pageSizeOf, positionAfter } from '../runtime/requests/paging.js';
import { sessionNotFound } from '../runtime/session-log.js';
import { checkSessionId } from '../runtime/sessions/session-ids.js';
import * as store from '../store/tokens.js';
import { type Credential, ROOT_ID } from './credential.js';
import { hashOf, newToken } from './secrets.js';

export const TENANT = /^[A-Za-z0-9][\w.@:-]{0,127}$/;
const NAME = /^[^\p{Cc}\p{Cs}]{0,128}$/u;
const TOKEN_ID = /^tok_[0-9a-f]{20}$/;
const SESSION_LIFETIME_MS = 3_600_000;
const LAST_TIMESTAMP_MS = Date.UTC(10_000, 0) - 1;

const invalid = (message: string): Refusal => new Refusal('invalid_request', message);

export async function createToken(
  { database, logger }: Node,
  maker: Credential,
  wanted: Token = create(TokenSchema),
): Promise<{ token: Token; secret: string }> {
  const { name, scope, sessionId, canApprove } = wanted;
  const tenant = wanted.tenant || maker.tenant;
  const forSession = scope === Scope.SESSION;
  if (maker.scope !== Scope.ADMIN && (!forSession || tenant !== maker.tenant)) {
    throw new Refusal('forbidden', 'A token of scope RUN can make only SESSION tokens, for its own tenant');
  }
  checkFields({ ...wanted, tenant });
  const expiresAt = expiryOf(wanted, maker);
  if (forSession) {
    const agent = await store.findSessionAgent(database, tenant, checkSessionId(sessionId));
    if (agent === undefined) throw sessionNotFound(sessionId);
    if (!agent) throw invalid(`The session ${sessionId} has no host agent, so its token could change its settings`);
  }
  const secret = newToken();
  const id = `tok_${randomBytes(10).toString('hex')}`;
  const row = await store.insertToken(database, {
    ...{ id, hash: hashOf(secret), name, tenant, scope, expiresAt, sessionId, canApprove },
    maker: forSession && maker.tokenId !== ROOT_ID ? maker.tokenId : undefined,
  });
  if (!row) throw sessionNotFound(sessionId);
  logger.info({ tokenId: id, tenant, scope: Scope[scope], by: maker.tokenId }, 'Token created');
  return { token: tokenOf(row), secret };
}

export async function listTokens(
  { database }: Node,
  { pageSize, pageToken }: ListTokensRequest,
): Promise<{ tokens: Token[]; nextPageToken?: string }> {
  const size = pageSizeOf(pageSize);
  const rows = await store.listTokens(database, positionAfter(pageToken) ?? '0', size + 1);
  return { tokens: rows.slice(0, size).map(tokenOf), nextPageToken: rows[size] && rows[size - 1]?.position };
}

export async function revokeToken({ database, logger }: Node, { tokenId: by }: Credential, id: string): Promise<void> {
  if (id === ROOT_ID) throw invalid('The first admin token is replaced by restarting with another FENCELINE_TOKEN');
  // Taking this for a missing token would leave a leaked one in force.
  if (id.startsWith('fl_')) throw invalid("That is a token's secret; a token is revoked by its id");
  if (!TOKEN_ID.test(id)) return;
  await store.deleteToken(database, id);
  logger.info({ tokenId: id, by }, 'Token revoked');
}

function checkFields({ name, tenant, scope, sessionId, canApprove }: Token): void {
  if (!scope || !(scope in Scope)) throw invalid('token.scope must be RUN, ADMIN or SESSION');
  if (!TENANT.test(tenant)) {
    throw invalid(`token.tenant ${quote(tenant)} is not a letter or digit, then up to 127 of those and _ . @ : -`);
  }
  if (!NAME.test(name)) throw invalid('token.name must be at most 128 characters, with no control character');
  if (scope === Scope.SESSION && !sessionId) throw invalid('A SESSION token needs token.session_id');
  if (scope !== Scope.SESSION && (sessionId || canApprove)) {
    throw invalid('Only a SESSION token takes token.session_id and token.can_approve');
  }
}

function expiryOf({ scope, expiresAt }: Token, maker: Credential): Date | null {
  const wantedMs = expiresAt && timestampMs(expiresAt);
  if (wantedMs !== undefined && (wantedMs <= Date.now() || wantedMs > LAST_TIMESTAMP_MS)) {
    throw invalid('token.expires_at must be in the future, and before the year 10000');
  }
  if (scope === Scope.SESSION)
    return new Date(Math.min(wantedMs ?? Date.now() + SESSION_LIFETIME_MS, maker.expiresAtMs));
  return wantedMs ? new Date(wantedMs) : null;
}

const tokenOf = ({ expiresAt, createdAt, ...row }: store.TokenRow): Token =>
  create(TokenSchema, {
    ...row,
    expiresAt: expiresAt ? timestampFromDate(expiresAt) : undefined,
    createdAt: timestampFromDate(createdAt),
  });
