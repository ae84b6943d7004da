import { hash } from 'node:crypto';
import { FencelineError } from '../../errors.js';
import type { Message } from '../../gen/fenceline/v1/content_pb.js';
import type { Session } from '../../gen/fenceline/v1/session_pb.js';

export const sha256Hex = (text: string): string => hash('sha256', text);

/** All that adding to a snapshot needs to know of it. */
export interface Summary {
  readonly session: Session;
  /** Of the lines before the session's. */
  readonly bytes: number;
  readonly checksum: string;
  readonly lastPiece?: Message;
  readonly artifacts: ReadonlySet<string>;
}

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
