/** A snapshot is JSON Lines: a header, an export's artifacts and messages, its session, and a checksum. */
import { createHash } from 'node:crypto';
import { FencelineError } from '../../errors.js';
import type { Message } from '../../gen/fenceline/v1/content_pb.js';
import type { ExportSessionResponse, Session } from '../../gen/fenceline/v1/session_pb.js';

export const header = { format: 'fenceline-snapshot', version: 1 };

export type Item = ExportSessionResponse['item'];

/** All that adding to a snapshot needs to know of it. */
export interface Summary {
  readonly session: Session;
  /** Of the lines before the session's. */
  readonly bytes: number;
  readonly checksum: string;
  readonly lastPiece?: Message;
  readonly artifacts: ReadonlySet<string>;
}

/** It is chained, so that it can be carried on, and covers values, so that an editor's spacing does not count. */
export const nextChecksum = (checksum: string, value: unknown): string =>
  createHash('sha256').update(checksum).update(JSON.stringify(value)).digest('hex');

/** ASCII only, which survives any code page and any Unicode normalisation. */
export const lineOf = (value: unknown): string =>
  `${JSON.stringify(value).replace(/[\x7f-\uffff]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`)}\n`;

export const snapshotError = (
  fault: 'truncated' | 'edited' | 'foreign' | 'newer' | 'inaccessible',
  file: string,
  problem: string,
  cause?: unknown,
): FencelineError => new FencelineError(`snapshot_${fault}`, `The snapshot ${file} ${problem}`, {}, { cause });

/** Gives the file system's errors a code, and passes on any other. */
export function withCode(file: string, error: unknown): unknown {
  if (!(error instanceof Error && 'syscall' in error)) return error;
  return snapshotError('inaccessible', file, `cannot be read or written: ${error.message}`, error);
}
