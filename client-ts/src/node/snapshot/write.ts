import { constants, renameSync, statSync } from 'node:fs';
import { copyFile, type FileHandle, mkdir, open, rm, truncate } from 'node:fs/promises';
import { dirname } from 'node:path';
import { toJson } from '@bufbuild/protobuf';
import { ArtifactRefSchema, type Message } from '../../gen/fenceline/v1/content_pb.js';
import type { ArtifactPiece, Session } from '../../gen/fenceline/v1/session_pb.js';
import { randomId } from '../../random-id.js';
import { type Item, SnapshotLines } from '../../snapshot-lines.js';
import { type Summary, sha256Hex } from './format.js';

/** A snapshot as it was last seen on disk. */
export interface Stored extends Summary {
  readonly stamp: string;
}

/** Differs once the file has been replaced or changed; unset if there is none. */
export function stampOf(file: string): string | undefined {
  const stats = statSync(file, { bigint: true, throwIfNoEntry: false });
  return stats && `${stats.ino} ${stats.size} ${stats.mtimeNs}`;
}

const FLUSH_CHARS = 1024 * 1024;

/** The next version of a snapshot, built beside it and then moved into its place. */
export class SnapshotDraft {
  readonly #path: string;
  readonly #artifacts: Set<string>;
  readonly #lines: SnapshotLines;
  #handle: FileHandle | undefined;
  #unwritten = '';
  #bytes: number;
  #lastPiece: Message | undefined;

  constructor(
    private readonly file: string,
    private readonly base: Stored | undefined,
  ) {
    this.#path = `${file}.${randomId()}.tmp`;
    this.#artifacts = new Set(base?.artifacts);
    this.#bytes = base?.bytes ?? 0;
    this.#lines = new SnapshotLines(sha256Hex, base?.checksum);
    this.#lastPiece = base?.lastPiece;
    if (!base) this.#append(this.#lines.header());
  }

  async add(item: Item): Promise<void> {
    if (item.case === 'message') this.#lastPiece = item.value;
    if (item.case === 'artifact') this.#addArtifact(item.value);
    else this.#append(this.#lines.item(item));
    if (this.#unwritten.length > FLUSH_CHARS) await this.#flush();
  }

  /** Resolves to nothing, and leaves the file alone, if another writer has replaced it meanwhile. */
  async commit(session: Session): Promise<Stored | undefined> {
    const body = { bytes: this.#bytes, checksum: this.#lines.checksum, lastPiece: this.#lastPiece };
    this.#append(this.#lines.end(session));
    const handle = await this.#flush();
    await handle.sync();
    await handle.close();
    // Synchronous, so that nothing in this process comes between the check and the move.
    const stamp = stampOf(this.#path);
    if (!stamp || stampOf(this.file) !== this.base?.stamp) return undefined;
    renameSync(this.#path, this.file);
    return { ...body, session, artifacts: this.#artifacts, stamp };
  }

  /** Removes whatever was not committed. */
  async close(): Promise<void> {
    await this.#handle?.close();
    await rm(this.#path, { force: true });
  }

  /** Protobuf's own base64 is written in JavaScript, and takes seconds over a large artifact. */
  #addArtifact({ ref, data }: ArtifactPiece): void {
    this.#artifacts.add(ref?.sha256 ?? '');
    const artifact = { ref: ref && toJson(ArtifactRefSchema, ref), data: Buffer.from(data).toString('base64') };
    this.#append(this.#lines.line({ artifact }));
  }

  #append(text: string): void {
    this.#unwritten += text;
    this.#bytes += text.length;
  }

  async #flush(): Promise<FileHandle> {
    this.#handle ??= await this.#open();
    await this.#handle.appendFile(this.#unwritten);
    this.#unwritten = '';
    return this.#handle;
  }

  async #open(): Promise<FileHandle> {
    if (this.base) {
      await copyFile(this.file, this.#path, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
      await truncate(this.#path, this.base.bytes);
    } else {
      await mkdir(dirname(this.file), { recursive: true, mode: 0o700 });
    }
    return open(this.#path, 'a', 0o600);
  }
}
