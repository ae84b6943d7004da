import { toJson } from '@bufbuild/protobuf';
import { timestampDate, timestampFromMs } from '@bufbuild/protobuf/wkt';
import { connect } from '#client';
import { CreateTokenResponseSchema, Scope, type Token, TokenSchema } from '#proto';
import { quote } from '../errors.js';
import { json } from '../printable.js';
import { collect } from './listing.js';
import { note, print, printTable } from './terminal.js';

interface Options {
  readonly url?: string;
  readonly json?: boolean;
}

interface CreateOptions extends Options {
  readonly name?: string;
  readonly tenant?: string;
  readonly scope: 'run' | 'admin';
  readonly session?: string;
  readonly canApprove?: boolean;
  readonly expiresIn?: number;
}

export async function createToken(options: CreateOptions): Promise<void> {
  const { url, name, tenant, session: sessionId, canApprove, expiresIn } = options;
  const scope = sessionId === undefined ? { run: Scope.RUN, admin: Scope.ADMIN }[options.scope] : Scope.SESSION;
  const expiresAt = expiresIn ? timestampFromMs(Date.now() + expiresIn) : undefined;
  const token = { name, tenant, scope, sessionId, canApprove, expiresAt };
  const made = await connect({ url }).host.createToken({ token });
  if (options.json) return print(json(toJson(CreateTokenResponseSchema, made)));
  print(made.secret);
  note(`Made ${made.token?.id} for the tenant ${made.token?.tenant}. Its secret is not shown again.`);
}

export async function listTokens(options: Options): Promise<void> {
  const tokens = await allTokens(options);
  if (options.json) for (const token of tokens) print(json(toJson(TokenSchema, token)));
  else printTable(['ID', 'TENANT', 'SCOPE', 'EXPIRES', 'NAME'], tokens.map(rowOf));
}

/** The RPC accepts a missing token, but a mistyped id must not look like a revocation. */
export async function revokeToken(id: string, options: Options): Promise<void> {
  const exists = (await allTokens(options)).some((token) => token.id === id);
  await connect({ url: options.url }).host.revokeToken({ id });
  if (!exists) throw new Error(`There is no token ${quote(id)}`);
  note(`Revoked ${id}.`);
}

async function allTokens({ url }: Options): Promise<Token[]> {
  const { host } = connect({ url });
  return collect({}, host.listTokens, ({ tokens }) => tokens);
}

const rowOf = ({ id, tenant, scope, expiresAt, name }: Token): string[] => [
  id,
  tenant,
  Scope[scope].toLowerCase(),
  expiresAt ? timestampDate(expiresAt).toISOString() : 'never',
  name,
];
