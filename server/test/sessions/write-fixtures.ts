/** What the fixtures hold, and how they are written. Once a format is released, its fixture must never change. */
import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { exportSession, Session, tool } from '#client';
import { header } from '../../../client-ts/src/snapshot-lines.js';
import { scripted } from '../../src/index.js';
import { LOG_FORMAT } from '../../src/store/append.js';
import { startHost } from '../support/host.js';
import { postgresBin } from '../support/postgres.js';
import { conversation } from './support.js';

export const folder = fileURLToPath(new URL('fixtures', import.meta.url));
export const models = { small: scripted({ maxInputTokens: 2500 }) };
export const tools = [tool({ name: 'add', schema: { type: 'object' }, handler: ({ a, b }) => a + b })];
export const picture = { data: Buffer.from('picture'), mediaType: 'image/png' };

/** A session that has been compacted and has called a tool, and a fork of it that waits for an approval. */
export async function writeFixtures() {
  const host = await startHost({ database: 'postgres', models });
  const options = { ...host.connection, model: 'small', tools, metadata: { fixture: 'source' } };
  const { id } = await conversation(options, 'One. '.repeat(400), 'Two. '.repeat(400));
  const params = { script: [{ thinking: 'A sum.', toolCalls: [{ tool: 'add', input: { a: 2, b: 3 } }] }] };
  const chat = await Session.resume(id, { ...options, params });
  await chat.send(['Grüße 😀', picture]);
  const fork = await chat.fork({ metadata: { fixture: 'fork' } });
  const stream = (await Session.resume(fork.id, { ...options, permission: () => ({ defer: true }) })).stream('Again');
  for await (const { type } of stream) if (type === 'permission_request') stream.detach();

  const snapshot = join(folder, `snapshot-${header.version}.jsonl`);
  rmSync(snapshot, { force: true });
  await exportSession(id, snapshot, host.connection);
  await host.close();
  const flags = ['--schema=fenceline', '--inserts', '--no-owner', '--no-privileges'];
  const dump = execFileSync(join(postgresBin, 'pg_dump'), [...flags, host.storage.FENCELINE_DATABASE_URL]);
  // Only psql reads the lines that begin with a backslash.
  const plain = String(dump)
    .replace(/^(\\|--).*\n/gm, '')
    .replace(/\n{3,}/g, '\n\n');
  writeFileSync(join(folder, `database-${LOG_FORMAT}.sql`), `${plain.trim()}\n`);
}
