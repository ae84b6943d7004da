import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex, utf8ToBytes } from '@noble/hashes/utils.js';
import type { ArtifactRef, Session } from '#proto';
import { SnapshotLines } from '../../../client-ts/src/snapshot-lines.js';
import { api } from './sign-in.js';

export async function readArtifact(ref: ArtifactRef): Promise<BlobPart[]> {
  const pieces: BlobPart[] = [];
  for await (const { data } of api().artifacts.readArtifact({ ref })) pieces.push(data.slice());
  return pieces;
}

/** The session as a snapshot file, which `Session.resume` reads from a `checkpointDir`. */
export async function readSnapshot(sessionId: string): Promise<BlobPart[]> {
  const lines = new SnapshotLines((text) => bytesToHex(sha256(utf8ToBytes(text))));
  const body = [lines.header()];
  let session: Session | undefined;
  for await (const { item } of api().sessions.exportSession({ sessionId })) {
    if (item.case === 'session') session = item.value;
    else body.push(lines.item(item));
  }
  if (!session) throw new Error('The server exported no session');
  return [...body, lines.end(session)];
}

/** Whatever the bytes claim to be, they get a type that no browser opens as a page. */
export function download(name: string, pieces: BlobPart[]): void {
  const href = URL.createObjectURL(new Blob(pieces, { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
