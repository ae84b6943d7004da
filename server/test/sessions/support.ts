import { randomBytes, randomUUID } from 'node:crypto';
import { afterAll } from 'vitest';
import { createSession, FencelineError, type Session } from '#client';
import type { Message } from '#proto';
import type { Database } from '../../src/store/database.js';
import { openEmbedded } from '../../src/store/embedded.js';
import { openPostgres } from '../../src/store/postgres.js';
import { startHost, type TestHost, type TestHostOptions } from '../support/host.js';

export async function sharedHost(options?: TestHostOptions) {
  const host = await startHost(options);
  afterAll(() => host.close());
  return host;
}

/** A session in which the model has echoed each prompt. */
export async function conversation(options: object, ...prompts: string[]) {
  const chat = await createSession({ model: 'scripted', ...options });
  for (const prompt of prompts) await chat.send(prompt);
  return chat;
}

export const texts = async (chat: Session, turn?: number) => (await chat.messages({ turn })).map(({ text }) => text);

export const prompts = async (chat: Session) =>
  (await chat.messages()).filter(({ role }) => role === 'user').map(({ text }) => text);

export const image = (bytes = 16) => ({ data: randomBytes(bytes), mediaType: 'image/png' });

export const refusal = (call: PromiseLike<unknown>) =>
  call.then(
    () => Promise.reject(new Error('The call succeeded')),
    (error) => FencelineError.from(error),
  );

export async function exported({ clients }: TestHost, sessionId: string, afterIndex = 0) {
  const items = [];
  for await (const { item } of clients.sessions.exportSession({ sessionId, afterIndex })) items.push(item);
  const messages: Message[] = items.flatMap((item) => (item.case === 'message' ? [item.value] : []));
  return { items, session: items[0].value, messages };
}

/** The same history under a new id. */
export async function copyOf(host: TestHost, sessionId: string) {
  const { session, messages } = await exported(host, sessionId);
  return { session: { ...session, id: randomUUID() }, messages };
}

export async function hasArtifact({ clients }: TestHost, ref) {
  try {
    for await (const _ of clients.artifacts.readArtifact({ ref }));
    return true;
  } catch (error) {
    if (FencelineError.from(error).code === 'artifact_not_found') return false;
    throw error;
  }
}

/** An embedded database opens only while no host has it. */
export async function withDatabase<T>(storage: Record<string, string>, work: (database: Database) => Promise<T>) {
  const url = storage.FENCELINE_DATABASE_URL;
  const database = url ? openPostgres({ url }) : await openEmbedded(storage.FENCELINE_HOME);
  return work(database).finally(() => database.close());
}

/** Every row of every table, with bytes as text. */
export async function everythingIn(database: Database) {
  const tables = await database.query("select tablename from pg_tables where schemaname = 'fenceline'");
  let text = '';
  for (const { tablename } of tables) {
    for (const row of await database.query(`select * from fenceline.${tablename}`)) {
      for (const value of Object.values(row)) {
        text += `${value instanceof Uint8Array ? Buffer.from(value).toString() : JSON.stringify(value)}\n`;
      }
    }
  }
  return text;
}
