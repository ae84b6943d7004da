import { readdir, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { equals } from '@bufbuild/protobuf';
import { TimestampSchema } from '@bufbuild/protobuf/wkt';
import type { AgentOptions } from '../../agent.js';
import type { Connection } from '../../connection/connection.js';
import type { Checkpoint } from '../../connection/platform.js';
import { FencelineError } from '../../errors.js';
import { type Message, MessageSchema } from '../../gen/fenceline/v1/content_pb.js';
import { type ExportSessionResponse, type Session, SessionSchema } from '../../gen/fenceline/v1/session_pb.js';
import { snapshotError, withCode } from './format.js';
import { readSnapshot } from './read.js';
import { restore } from './restore.js';
import { SnapshotDraft, type Stored, stampOf } from './write.js';

/** `unproven`: the server's history may not continue the file's. `raced`: another writer replaced the file. */
type Outcome = 'saved' | 'unproven' | 'raced';

/** Keeps one session's snapshot up with the server. Each of the two is only ever extended. */
export class SnapshotFile implements Checkpoint {
  #stored: Stored | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly file: string,
    private readonly sessionId: string,
    private readonly connection: Connection,
    private readonly options: AgentOptions<unknown>,
  ) {}

  save(): Promise<void> {
    return this.#enqueue(() => this.#reconcile(false));
  }

  resume(): Promise<void> {
    return this.#enqueue(() => this.#reconcile(true));
  }

  /** With any draft that a crash left behind. */
  remove(): Promise<void> {
    return this.#enqueue(async () => {
      const [folder, name] = [dirname(this.file), basename(this.file)];
      if (!stampOf(folder)) return;
      const isOurs = (other: string): boolean =>
        other === name || (other.startsWith(`${name}.`) && other.endsWith('.tmp'));
      for (const other of (await readdir(folder)).filter(isOurs)) await rm(join(folder, other), { force: true });
    });
  }

  #enqueue(work: () => Promise<void>): Promise<void> {
    const done = this.#queue.then(work).catch((error) => Promise.reject(withCode(this.file, error)));
    this.#queue = done.catch(() => {});
    return done;
  }

  async #reconcile(mayCreate: boolean): Promise<void> {
    for (let imported = false; ; ) {
      const stored = await this.#load();
      const outcome = await this.#fetch(stored, imported).catch((error): Outcome => {
        if (mayCreate && stored && !imported && error.code === 'session_not_found') return 'unproven';
        throw error;
      });
      if (outcome === 'saved') return;
      if (outcome === 'raced' || !stored) continue;
      if (imported) throw new FencelineError('history_diverged', `The session went another way than ${this.file}`);
      // An import compares the two histories, and adds only what the server lacks.
      await restore(this.connection, this.file, stored.session, this.options);
      imported = true;
    }
  }

  async #load(): Promise<Stored | undefined> {
    const stamp = stampOf(this.file);
    if (stamp === this.#stored?.stamp) return this.#stored;
    const stored = stamp ? { ...(await readSnapshot(this.file)), stamp } : undefined;
    if (stored && stored.session.id !== this.sessionId) {
      throw snapshotError('foreign', this.file, `holds another session, ${JSON.stringify(stored.session.id)}`);
    }
    this.#stored = stored;
    return stored;
  }

  /** Asks for what follows the file, and for its last message again, to see that the two join. */
  #fetch(stored: Stored | undefined, imported: boolean): Promise<Outcome> {
    const request = { sessionId: this.sessionId, afterIndex: (stored?.lastPiece?.index ?? 1) - 1 };
    return this.connection.call(async ({ sessions }, { timeoutMs }) => {
      // An export can be of any length, so only silence counts against it.
      const stop = new AbortController();
      const silence = setTimeout(() => stop.abort(), timeoutMs);
      try {
        const items = sessions.exportSession(request, { signal: stop.signal });
        return await this.#extend(stored, imported, items, () => silence.refresh());
      } catch (error) {
        throw withCode(this.file, error);
      } finally {
        clearTimeout(silence);
        stop.abort();
      }
    });
  }

  async #extend(
    stored: Stored | undefined,
    imported: boolean,
    items: AsyncIterable<ExportSessionResponse>,
    onProgress: () => void,
  ): Promise<Outcome> {
    const draft = new SnapshotDraft(this.file, stored);
    const last = stored?.lastPiece;
    let session: Session | undefined;
    let overlap: Message | undefined;
    try {
      for await (const { item } of items) {
        onProgress();
        if (item.case === 'session') {
          session = item.value;
          if (stored && !imported && !sameOrigin(session, stored.session)) return 'unproven';
        } else if (item.case === 'message' && item.value.index === last?.index) {
          overlap = item.value;
        } else if (item.case !== 'artifact' || !stored?.artifacts.has(item.value.ref?.sha256 ?? '')) {
          await draft.add(item);
        }
      }
      if (!session) throw new FencelineError('internal', 'The server exported no session');
      if (last && !(overlap && equals(MessageSchema, overlap, last))) return 'unproven';
      if (stored && equals(SessionSchema, session, stored.session)) return 'saved';
      this.#stored = await draft.commit(session);
      return this.#stored ? 'saved' : 'raced';
    } finally {
      await draft.close();
    }
  }
}

/** An import gives a session a new time of creation, so this tells one server's copy from another's. */
const sameOrigin = ({ createdAt: a }: Session, { createdAt: b }: Session): boolean =>
  a !== undefined && b !== undefined && equals(TimestampSchema, a, b);
