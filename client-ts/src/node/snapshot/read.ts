import { createReadStream } from 'node:fs';
import { fromJson, type JsonObject } from '@bufbuild/protobuf';
import type { Message } from '../../gen/fenceline/v1/content_pb.js';
import { ExportSessionResponseSchema } from '../../gen/fenceline/v1/session_pb.js';
import { header, type Item, SnapshotLines } from '../../snapshot-lines.js';
import { type Summary, sha256Hex, snapshotError } from './format.js';

/** Reads a whole snapshot, and throws unless it is intact. Items reach `onItem` before that is known. */
export async function readSnapshot(file: string, onItem?: (item: Item) => Promise<void>): Promise<Summary> {
  const artifacts = new Set<string>();
  const lines = new SnapshotLines(sha256Hex);
  let lastPiece: Message | undefined;
  let summary: Summary | undefined;
  let sealed = false;
  for await (const { text, number, start, terminated } of linesOf(file)) {
    const value = parseObject(text);
    const { checksum } = lines;
    const edited = (problem: string): Error => snapshotError('edited', file, `was changed: line ${number} ${problem}`);
    if (sealed) throw edited('follows the checksum');
    if (!value && !terminated && (checksum || JSON.stringify(header).startsWith(text))) break;
    if (!checksum) {
      checkHeader(file, value);
    } else if (value && 'sha256' in value) {
      if (value.sha256 !== checksum) throw edited('has a checksum that the lines before it do not match');
      sealed = true;
    } else {
      const item = value && decode(value);
      if (!item?.case || summary) throw edited('is not what a snapshot holds there');
      if (item.case === 'session') summary = { session: item.value, bytes: start, checksum, lastPiece, artifacts };
      if (item.case === 'message') lastPiece = item.value;
      if (item.case === 'artifact') artifacts.add(item.value.ref?.sha256 ?? '');
      await onItem?.(item);
    }
    lines.count(value);
  }
  if (!summary || !sealed) throw snapshotError('truncated', file, 'is cut short: it ends before its checksum');
  return summary;
}

function checkHeader(file: string, value: JsonObject | undefined): void {
  if (value?.format !== header.format || typeof value.version !== 'number') {
    throw snapshotError('foreign', file, `does not begin with the line ${JSON.stringify(header)} in UTF-8`);
  }
  if (value.version > header.version) {
    const problem = `has version ${value.version}, and this client reads up to ${header.version}. Upgrade fenceline`;
    throw snapshotError('newer', file, problem);
  }
}

function parseObject(text: string): JsonObject | undefined {
  try {
    return text.startsWith('{') ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}

function decode(value: JsonObject): Item | undefined {
  try {
    return fromJson(ExportSessionResponseSchema, value).item;
  } catch {
    return undefined;
  }
}

interface Line {
  /** Trimmed, which also drops a BOM and a carriage return. */
  readonly text: string;
  readonly number: number;
  /** In bytes, which `node:readline` does not tell. */
  readonly start: number;
  readonly terminated: boolean;
}

/** The lines that are not blank. */
async function* linesOf(file: string): AsyncGenerator<Line> {
  let pending: Buffer[] = [];
  let start = 0;
  let number = 0;
  function* take(terminated: boolean): Generator<Line> {
    const bytes = Buffer.concat(pending);
    const line = { text: bytes.toString().trim(), number: ++number, start, terminated };
    pending = [];
    start += bytes.length;
    if (line.text) yield line;
  }
  for await (const chunk of createReadStream(file, { highWaterMark: 1024 * 1024 })) {
    let rest: Buffer = chunk;
    for (let end = rest.indexOf('\n'); end >= 0; end = rest.indexOf('\n')) {
      pending.push(rest.subarray(0, end + 1));
      rest = rest.subarray(end + 1);
      yield* take(true);
    }
    pending.push(rest);
  }
  yield* take(false);
}
