/** A snapshot is JSON Lines: a header, an export's artifacts and messages, its session, and a checksum. */
import { create, toJson } from '@bufbuild/protobuf';
import { escapeUnits } from './escape.js';
import {
  type ExportSessionResponse,
  ExportSessionResponseSchema,
  type Session,
} from './gen/fenceline/v1/session_pb.js';

export const header = { format: 'fenceline-snapshot', version: 1 };

export type Item = ExportSessionResponse['item'];

/** Turns an export into a snapshot's text, on any platform. */
export class SnapshotLines {
  /** The checksum is chained, so that a later writer can carry it on. */
  constructor(
    private readonly sha256Hex: (text: string) => string,
    public checksum = '',
  ) {}

  header(): string {
    return this.line(header);
  }

  item(item: Item): string {
    return this.line(toJson(ExportSessionResponseSchema, create(ExportSessionResponseSchema, { item })));
  }

  /** The last two lines. */
  end(session: Session): string {
    return this.item({ case: 'session', value: session }) + this.line({ sha256: this.checksum });
  }

  /** ASCII only, which survives any code page and any Unicode normalisation. */
  line(value: unknown): string {
    return `${this.count(value).replace(/[\x7f-\uffff]+/g, escapeUnits)}\n`;
  }

  /** Adds to the checksum, which covers values, so that an editor's spacing does not count. Returns the JSON. */
  count(value: unknown): string {
    const json = JSON.stringify(value);
    this.checksum = this.sha256Hex(this.checksum + json);
    return json;
  }
}
