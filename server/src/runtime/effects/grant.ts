/** Context tokens. The log holds a token's hash while its call is open, so any node can check it. */
import { createHmac, hash, randomBytes } from 'node:crypto';
import { SESSION_ID } from '../../loop/ids.js';

const bootSecret = randomBytes(32);

interface SessionAddress {
  readonly tenant: string;
  readonly id: string;
}

export function grantToken({ tenant, id }: SessionAddress, requestId: string, kind: 'send' | 'lookup'): string {
  const secret = createHmac('sha256', bootSecret).update(`${kind} ${requestId}`).digest('base64url');
  return `${Buffer.from(tenant).toString('base64url')}.${id}.${secret}`;
}

export const grantHash = (token: string): Buffer => hash('sha256', token, 'buffer');

export function sessionOfGrant(token: string): SessionAddress | undefined {
  const [encoded = '', id = '', secret] = token.split('.');
  const tenant = Buffer.from(encoded, 'base64url').toString();
  return secret && SESSION_ID.test(id) && !tenant.includes('\0') ? { tenant, id } : undefined;
}
