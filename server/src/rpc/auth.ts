import { createHash, timingSafeEqual } from 'node:crypto';
import { createContextKey, type HandlerContext } from '@connectrpc/connect';
import { Refusal } from '../errors.js';
import { present } from '../loop/state.js';
import type { Caller } from '../runtime/node.js';

export const DEFAULT_TENANT = 'default';

export const callerKey = createContextKey<Caller | undefined>(undefined);

export const callerOf = (context: HandlerContext): Caller => present(context.values.get(callerKey), 'caller');

export const bearerOf = (headers: Headers): string =>
  /^Bearer +(\S+)$/i.exec(headers.get('authorization') ?? '')?.[1] ?? '';

export type Authenticate = (token: string) => Promise<Caller>;

const digest = (token: string): Buffer => createHash('sha256').update(token).digest();

export function authenticator(adminToken: string): Authenticate {
  const expected = digest(adminToken);
  return async (token) => {
    if (timingSafeEqual(digest(token), expected)) return { tenant: DEFAULT_TENANT, tokenId: 'root' };
    throw new Refusal(
      'unauthenticated',
      token ? 'The token is wrong' : 'Send a token as "Authorization: Bearer <token>"',
    );
  };
}
