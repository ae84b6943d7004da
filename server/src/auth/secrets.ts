import { hash, randomBytes } from 'node:crypto';
import { ConfigError } from '#client';

/** The form of every secret that a server makes. The prefix lets a scanner find one that has leaked. */
export const TOKEN_FORM = /^fl_[\w-]{32}$/;

export const newToken = (): string => `fl_${randomBytes(24).toString('base64url')}`;

const SHORTEST_FIRST_TOKEN = 16;

/** The first admin token is the one secret that a person may choose. */
export function checkFirstToken(token: string): string {
  if (token.trim().length >= SHORTEST_FIRST_TOKEN) return token;
  const rule = `needs at least ${SHORTEST_FIRST_TOKEN} characters; \`openssl rand -hex 24\` makes one`;
  throw new ConfigError('invalid_token', `The first admin token (FENCELINE_TOKEN) ${rule}`);
}

/** A secret has 192 random bits, so a slow or salted hash would add nothing. */
export const hashOf = (secret: string): string => hash('sha256', secret);

/** The token in an `Authorization` header's value, or '' if there is none. */
export const bearerOf = (authorization: string | null | undefined): string =>
  /^Bearer +(\S.*)$/i.exec(authorization ?? '')?.[1] ?? '';
