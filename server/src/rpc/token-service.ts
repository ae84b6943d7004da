import type { ServiceImpl } from '@connectrpc/connect';
import type { HostService } from '#proto';
import type { Keyring } from '../auth/keyring.js';
import { createToken, listTokens, revokeToken } from '../auth/tokens.js';
import type { Runtime } from '../runtime/runtime.js';
import { callerOf } from './auth.js';

type TokenService = Pick<ServiceImpl<typeof HostService>, 'createToken' | 'listTokens' | 'revokeToken'>;

/** The part of HostService that manages tokens. */
export const tokenService = ({ node }: Runtime, keyring: Keyring): TokenService => ({
  createToken: ({ token }, context) => createToken(node, callerOf(context), token),
  listTokens: (request) => listTokens(node, request),
  async revokeToken({ id }, context) {
    await revokeToken(node, callerOf(context), id);
    await keyring.recheck();
    return {};
  },
});
