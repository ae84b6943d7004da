import type { MessageInitShape } from '@bufbuild/protobuf';
import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import { Scope, type TokenSchema } from '#proto';
import { equal, lacks, like, present } from '../../runner/expect.js';
import { unique } from '../../wire/content.js';
import { allPages, type Caller } from '../caller.js';
import { refused, refusedSoon } from '../error-codes.js';
import type { ServerCase, ServerRig } from '../rig.js';
import { type Fields, silent } from '../script.js';

const LIFETIME_MS = 600_000;

/** The token is revoked after the case, and expires by itself if the runner dies first. */
async function mint(
  t: ServerRig,
  fields: Fields<MessageInitShape<typeof TokenSchema>>,
): Promise<{ id: string; secret: string; caller: Caller }> {
  t.needsAdmin();
  const expiresAt = timestampFromMs(Date.now() + LIFETIME_MS);
  const { token, secret } = await t.host.createToken({ token: { name: unique(), expiresAt, ...fields } });
  const { id } = present('the token', token);
  t.trial.trace.conceal(secret);
  t.cleanUp(({ host }) => host.revokeToken({ id }));
  return { id, secret, caller: t.as(present('the secret', secret)) };
}

export const tokenCases: ServerCase[] = [
  {
    name: 'tokens/revoke',
    rule: 'tokens',
    async run(t) {
      const { id, caller } = await mint(t, { scope: Scope.RUN });
      const stream = caller.start(silent);
      await stream.accepted();
      await t.host.revokeToken({ id });
      await refused(stream.closed(), 'unauthenticated');
      await refusedSoon(t.trial, () => caller.host.listModels({}), 'unauthenticated');
    },
  },
  {
    name: 'tokens/list-holds-no-secret',
    rule: 'tokens',
    async run(t) {
      const { id, secret } = await mint(t, { scope: Scope.RUN });
      const pages = await allPages((pageToken) => t.host.listTokens({ pageToken, pageSize: 500 }));
      const listed = pages.flatMap(({ tokens }) => tokens).find((token) => token.id === id);
      like('the listed token', listed, { scope: Scope.RUN });
      lacks('the listed token', Object.values(listed ?? {}).join(' '), secret);
    },
  },
  {
    name: 'tokens/run-scope-cannot-administer',
    rule: 'scopes',
    async run(t) {
      const { host } = t.deployment.isAdmin ? (await mint(t, { scope: Scope.RUN })).caller : t;
      // Each request would be refused as malformed, or change nothing, if it were let in.
      await refused(host.listTokens({}), 'forbidden');
      await refused(
        host.createToken({ token: { scope: Scope.ADMIN, name: unique(), expiresAt: timestampFromMs(1) } }),
        'forbidden',
      );
      await refused(host.revokeToken({ id: unique() }), 'forbidden');
      await refused(host.registerAdapter({ name: unique() }), 'forbidden');
      await refused(host.unregisterAdapter({ name: unique() }), 'forbidden');
    },
  },
  {
    name: 'tokens/session-scope',
    rule: 'scopes',
    async run(t) {
      const { session } = await t.sessions.createSession({ agent: t.hostAgent(), metadata: t.label });
      const sessionId = present('the session', session).id;
      const { caller } = await mint(t, { scope: Scope.SESSION, sessionId });
      const run = await caller.run({}, { sessionId, settings: undefined, metadata: {}, executorId: '' });
      equal('its messages', await caller.messages(sessionId), await t.messages(sessionId));
      await refused(caller.decide(run, unique()), 'forbidden');
      await refused(caller.createSession(), 'forbidden');
      await refused(caller.sessions.deleteSession({ sessionId }), 'forbidden');
      await refused(caller.getSession((await t.createSession()).id), 'forbidden');
    },
  },
];
