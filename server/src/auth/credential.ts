import { Scope } from '#proto';
import { Refusal } from '../errors.js';
import type { Caller } from '../runtime/node.js';
import type { TokenRow } from '../store/tokens.js';

export const DEFAULT_TENANT = 'default';

/** The id of the admin token that a server is started with. It is not stored. */
export const ROOT_ID = 'root';

type Grant = Pick<TokenRow, 'id' | 'tenant' | 'scope' | 'expiresAt' | 'sessionKey' | 'sessionId' | 'canApprove'>;

export const rootGrant: Grant = {
  id: ROOT_ID,
  tenant: DEFAULT_TENANT,
  scope: Scope.ADMIN,
  expiresAt: null,
  sessionKey: null,
  sessionId: '',
  canApprove: false,
};

/** A token that this node has accepted, and the streams that are open under it. */
export class Credential implements Caller {
  readonly tenant: string;
  readonly tokenId: string;
  readonly scope: Scope;
  readonly expiresAtMs: number;
  readonly session?: { readonly id: string; readonly key: string; readonly canApprove: boolean };
  readonly streams = new Set<AbortController>();
  usedAtMs = Date.now();
  private lapse?: Refusal;

  constructor({ id, tenant, scope, expiresAt, sessionKey, sessionId, canApprove }: Grant) {
    this.tenant = tenant;
    this.tokenId = id;
    this.scope = scope;
    this.expiresAtMs = expiresAt?.getTime() ?? Number.POSITIVE_INFINITY;
    if (sessionKey) this.session = { id: sessionId, key: sessionKey, canApprove };
  }

  /** Throws once the token has expired or been revoked. */
  use(): void {
    this.usedAtMs = Date.now();
    this.expireBy(this.usedAtMs);
    if (this.lapse) throw this.lapse;
  }

  expireBy(nowMs: number): void {
    if (this.expiresAtMs <= nowMs) this.end('The token has expired');
  }

  /** Refuses later calls, and ends the open streams. */
  end(why: string): void {
    this.lapse ??= new Refusal('unauthenticated', why);
    for (const stream of this.streams) stream.abort(this.lapse.toConnectError());
  }
}
