import { hash, randomBytes } from 'node:crypto';

/** The form of every secret that a server makes. The prefix lets a scanner find one that has leaked. */
export const TOKEN_FORM = /^fl_[\w-]{32}$/;

export const newToken = (): string => `fl_${randomBytes(24).toString('base64url')}`;

/** A secret has 192 random bits, so a slow or salted hash would add nothing. */
export const hashOf = (secret: string): string => hash('sha256', secret);

/** The token in an `Authorization` header's value, or '' if there is none. */
export const bearerOf = (authorization: string | null | undefined): string =>
  /^Bearer +(\S.*)$/i.exec(authorization ?? '')?.[1] ?? '';
