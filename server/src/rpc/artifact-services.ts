/** The two services that move bytes: one for callers, one for remote adapters. */
import type { HandlerContext, ServiceImpl } from '@connectrpc/connect';
import type { ArtifactRef, ArtifactService, ModelContextService } from '#proto';
import { bearerOf } from '../auth/secrets.js';
import { Refusal } from '../errors.js';
import { checkLimit } from '../limits.js';
import { fenceRemote, putRemote, readRemote } from '../runtime/effects/remote-context.js';
import { checkMediaType } from '../runtime/requests/attachments.js';
import { piecesOf } from '../runtime/requests/paging.js';
import type { Runtime } from '../runtime/runtime.js';
import { putArtifact, readArtifact } from '../store/artifacts.js';
import { callerOf } from './auth.js';

export const artifactService = ({ node }: Runtime): ServiceImpl<typeof ArtifactService> => ({
  async putArtifact({ data, mediaType }, context) {
    checkLimit(node.limits, 'artifactBytes', data.length, 'The size of an artifact');
    return { ref: await putArtifact(node.database, callerOf(context).tenant, data, checkMediaType(mediaType)) };
  },
  async *readArtifact({ ref }, context) {
    const { tenant, session } = callerOf(context);
    const bytes = await readArtifact(node.database, tenant, required(ref), session?.key);
    for (const data of piecesOf(bytes)) {
      callerOf(context).use();
      yield { data };
    }
  },
});

const grantOf = ({ requestHeader }: HandlerContext): string => bearerOf(requestHeader.get('authorization'));

export const modelContextService = ({ drivers }: Runtime): ServiceImpl<typeof ModelContextService> => ({
  async fence(_, context) {
    await fenceRemote(drivers, grantOf(context));
    return {};
  },
  async *read({ ref }, context) {
    for (const data of piecesOf(await readRemote(drivers, grantOf(context), required(ref)))) yield { data };
  },
  put: async ({ data, mediaType }, context) => ({
    ref: await putRemote(drivers, grantOf(context), data, mediaType),
  }),
});

function required(ref: ArtifactRef | undefined): ArtifactRef {
  if (!ref) throw new Refusal('invalid_request', 'ref is missing');
  return ref;
}
