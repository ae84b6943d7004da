/** What a remote adapter may do while its call is open. Any node can answer, from the log. */
import type { ArtifactRef } from '#proto';
import { Refusal } from '../../errors.js';
import { checkLimit } from '../../limits.js';
import { fenceAttempt, grantedCall } from '../../loop/inputs.js';
import { putArtifact, readArtifact } from '../../store/artifacts.js';
import type { Driver } from '../driver.js';
import type { Drivers } from '../drivers.js';
import { checkMediaType } from '../requests/attachments.js';
import { grantHash, sessionOfGrant } from './grant.js';

export const fenceRemote = (drivers: Drivers, token: string): Promise<void> =>
  withGrant(drivers, token, (driver) => driver.submit((state) => fenceAttempt(state, grantHash(token))));

export const readRemote = (drivers: Drivers, token: string, ref: ArtifactRef): Promise<Uint8Array> =>
  withOpenGrant(drivers, token, ({ log, node }) => readArtifact(node.database, log.tenant, ref, log.key));

export const putRemote = (drivers: Drivers, token: string, data: Uint8Array, mediaType: string): Promise<ArtifactRef> =>
  withOpenGrant(drivers, token, ({ log, node }) => {
    checkLimit(node.limits, 'artifactBytes', data.length, 'The size of an artifact');
    const type = checkMediaType(mediaType || 'application/octet-stream');
    return putArtifact(node.database, log.tenant, data, type, { key: log.key, seq: log.state.head });
  });

/** Throws unless the token has a grant's form and, if `mustBeOpen`, its call is open. */
export const checkGrant = (drivers: Drivers, token: string, mustBeOpen: boolean): Promise<void> =>
  (mustBeOpen ? withOpenGrant : withGrant)(drivers, token, async () => {});

async function withGrant<T>(drivers: Drivers, token: string, work: (driver: Driver) => Promise<T>): Promise<T> {
  const session = sessionOfGrant(token);
  if (!session) throw new Refusal('unauthenticated', 'The bearer token is not a context token');
  return drivers.use(session.tenant, session.id, work);
}

const withOpenGrant = <T>(drivers: Drivers, token: string, work: (driver: Driver) => Promise<T>): Promise<T> =>
  withGrant(drivers, token, async (driver) => {
    await driver.sync();
    grantedCall(driver.log.state, grantHash(token));
    return work(driver);
  });
