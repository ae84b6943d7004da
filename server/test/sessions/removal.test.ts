import { expect, onTestFinished, test } from 'vitest';
import { Session, tool } from '#client';
import { startHost } from '../support/host.js';
import { conversation, everythingIn, hasArtifact, image, prompts, refusal, withDatabase } from './support.js';

test('a fork stores no history, and a deletion leaves in the database only what a fork shares', async () => {
  const host = await startHost();
  onTestFinished(host.close);
  const script = [{ delayMs: 600_000 }];
  const source = await conversation({ ...host.connection, metadata: { a: 'label' } }, 'shared-words');
  const busy = (await Session.resume(source.id, { ...host.connection, params: { script } })).stream('Wait');
  await busy.runId;
  const secretFile = { data: Buffer.from('secret-file'), mediaType: 'image/png' };
  const echoing = await Session.resume(source.id, { ...host.connection, params: {}, systemPrompt: 'secret-setting' });
  // While it is queued, a turn's input sits in the log ahead of the end of the turn before.
  const queued = echoing.stream(['secret-words', secretFile], { ifBusy: 'queue' });
  await queued.runId;
  busy.abort();
  await queued;
  const forks = [await source.fork({ turn: 2 }), await source.fork({ turn: 1 }), await source.fork({ turn: 2 })];
  await source.delete();
  expect(await Promise.all(forks.map(prompts))).toEqual([
    ['shared-words', 'Wait'],
    ['shared-words'],
    ['shared-words', 'Wait'],
  ]);
  await host.close();

  const stored = await withDatabase(host.storage, everythingIn);
  expect(stored.match(/shared-words/g)).toHaveLength(2);
  expect(stored.match(/secret-\w+/g)).toBeNull();
});

test('after a day unused artifacts go, idle sessions only with retention, and damaged bytes are an error', async () => {
  let host = await startHost();
  onTestFinished(() => host.close());
  const { storage } = host;
  const put = async (picture = image()) => (await host.clients.artifacts.putArtifact(picture)).ref;
  const damagedPicture = image();
  const [unused, used, recent, damaged] = [await put(), await put(), await put(), await put(damagedPicture)];
  const idle = await conversation(host.connection);
  await idle.send([{ ref: used }]);
  const fresh = await conversation(host.connection);
  await fresh.send(['Look', { ref: damaged }]);
  const waiting = await conversation({
    ...host.connection,
    tools: [tool({ name: 'pay', handler: () => 1 })],
    permission: () => ({ defer: true }),
    params: { script: [{ toolCalls: [{ tool: 'pay' }] }] },
  });
  const stream = waiting.stream('Pay');
  for await (const { type } of stream) if (type === 'permission_request') stream.detach();
  await host.close();
  await withDatabase(storage, async (database) => {
    const age = (table, column, rest, value) =>
      database.query(`update fenceline.${table} set ${column} = ${column} - interval '31 days' where ${rest}`, [value]);
    await age('artifacts', 'put_at', 'sha256 <> $1', recent.sha256);
    await age('sessions', 'updated_at', 'id <> $1', fresh.id);
    await database.query("update fenceline.artifacts set data = data || 'x' where sha256 = $1", [damaged.sha256]);
  });
  const exists = ({ id }) => host.clients.sessions.getSession({ sessionId: id }).then(Boolean, () => false);

  host = await startHost({ storage });
  await expect.poll(() => hasArtifact(host, unused), { timeout: 30_000 }).toBe(false);
  expect([await hasArtifact(host, used), await hasArtifact(host, recent), await exists(idle)]).toEqual([
    true,
    true,
    true,
  ]);
  expect(await refusal(hasArtifact(host, damaged))).toMatchObject({ code: 'artifact_corrupt' });
  const checkpointDir = storage.FENCELINE_HOME;
  expect(await refusal(Session.resume(fresh.id, { ...host.connection, checkpointDir }))).toMatchObject({
    code: 'artifact_corrupt',
  });
  await put(damagedPicture);
  expect(await hasArtifact(host, damaged)).toBe(true);
  await host.close();

  host = await startHost({ storage, retentionDays: 30 });
  await expect.poll(() => exists(idle), { timeout: 30_000 }).toBe(false);
  expect([await hasArtifact(host, used), await exists(fresh), await exists(waiting)]).toEqual([false, true, true]);
});
