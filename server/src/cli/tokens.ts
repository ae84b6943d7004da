import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { connect } from '#client';
import { CreateTokenResponseSchema, Scope, type Token, TokenSchema } from '#proto';
import { quote } from '../errors.js';
import { type ClientOptions, collect, printJson, printList, time, word } from './listing.js';
import { note, print } from './terminal.js';

interface CreateOptions extends ClientOptions {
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
  if (options.json) return printJson(CreateTokenResponseSchema, made);
  print(made.secret);
  note(`Made ${made.token?.id} for the tenant ${made.token?.tenant}. Its secret is not shown again.`);
}

export async function listTokens(options: ClientOptions): Promise<void> {
  printList(options, TokenSchema, await allTokens(options), {
    ID: (token) => token.id,
    TENANT: (token) => token.tenant,
    SCOPE: (token) => word(Scope, token.scope),
    EXPIRES: (token) => time(token.expiresAt) || 'never',
    NAME: (token) => token.name,
  });
}

/** The RPC accepts a missing token, but a mistyped id must not look like a revocation. */
export async function revokeToken(id: string, options: ClientOptions): Promise<void> {
  const exists = (await allTokens(options)).some((token) => token.id === id);
  await connect({ url: options.url }).host.revokeToken({ id });
  if (!exists) throw new Error(`There is no token ${quote(id)}`);
  note(`Revoked ${id}.`);
}

async function allTokens({ url }: ClientOptions): Promise<Token[]> {
  const { host } = connect({ url });
  return collect({}, host.listTokens, ({ tokens }) => tokens);
}
