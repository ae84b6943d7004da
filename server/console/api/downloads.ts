import { toJson } from '@bufbuild/protobuf';
import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex, utf8ToBytes } from '@noble/hashes/utils.js';
import { type ArtifactRef, type ExportSessionResponse, ExportSessionResponseSchema } from '#proto';
import { escapeUnit } from '../ui/exact-json.js';
import { api } from './sign-in.js';

export async function readArtifact(ref: ArtifactRef): Promise<BlobPart[]> {
  const pieces: BlobPart[] = [];
  for await (const { data } of api().artifacts.readArtifact({ ref })) pieces.push(data.slice());
  return pieces;
}

/** The session as a snapshot file, which `Session.resume` reads from a `checkpointDir`. */
export async function readSnapshot(sessionId: string): Promise<BlobPart[]> {
  const lines: string[] = [];
  let checksum = '';
  const add = (value: unknown): void => {
    const json = JSON.stringify(value);
    checksum = bytesToHex(sha256(utf8ToBytes(checksum + json)));
    lines.push(`${json.replace(/[\x7f-\uffff]/g, escapeUnit)}\n`);
  };
  add({ format: 'fenceline-snapshot', version: 1 });
  let session: ExportSessionResponse | undefined;
  for await (const response of api().sessions.exportSession({ sessionId })) {
    if (response.item.case === 'session') session = response;
    else add(toJson(ExportSessionResponseSchema, response));
  }
  if (session) add(toJson(ExportSessionResponseSchema, session));
  add({ sha256: checksum });
  return lines;
}

/** Whatever the bytes claim to be, they get a type that no browser opens as a page. */
export function download(name: string, pieces: BlobPart[]): void {
  const href = URL.createObjectURL(new Blob(pieces, { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
