import type { MessageInitShape } from '@bufbuild/protobuf';
import { ConfigError } from './errors.js';
import type * as wire from './gen/fenceline/v1/content_pb.js';

/** Names bytes that the server holds. */
export interface ArtifactRef {
  readonly sha256: string;
  readonly bytes: number;
  readonly mediaType: string;
}

export interface InlineAttachment {
  readonly data: Uint8Array;
  readonly mediaType: string;
  readonly name?: string;
}

export interface StoredAttachment {
  readonly ref: ArtifactRef;
  readonly name?: string;
}

/** An image or a document. */
export type Attachment = InlineAttachment | StoredAttachment;

export type Prompt = string | readonly (string | Attachment)[];

export class AttachedOutput {
  constructor(
    readonly output: unknown,
    readonly attachments: readonly Attachment[],
  ) {}
}

/** What a tool's handler returns to show the model images or documents beside its output. */
export function withAttachments(output: unknown, attachments: readonly Attachment[]): AttachedOutput {
  return new AttachedOutput(output, attachments);
}

export function encodeAttachment(attachment: Attachment): MessageInitShape<typeof wire.AttachmentSchema> {
  const { data, mediaType, ref, name = '' }: Partial<InlineAttachment & StoredAttachment> = attachment ?? {};
  if (typeof name === 'string' && data instanceof Uint8Array && typeof mediaType === 'string') {
    return { name, source: { case: 'inline', value: { data, mediaType } } };
  }
  if (typeof name === 'string' && ref && ref.bytes >>> 0 === ref.bytes) {
    return { name, source: { case: 'ref', value: plainRef(ref) } };
  }
  throw new ConfigError('invalid_attachment', 'An attachment is { data: Uint8Array, mediaType } or { ref }');
}

/** Roughly what sending this takes. */
export function uploadBytes(item: string | Attachment): number {
  if (typeof item === 'string') return item.length;
  return 'data' in item ? item.data.length : 0;
}

export const plainRef = ({ sha256, bytes, mediaType }: ArtifactRef): ArtifactRef => ({ sha256, bytes, mediaType });

export function decodeAttachment({ source, name }: wire.Attachment): StoredAttachment {
  if (source.case !== 'ref') throw new Error('the server sent an attachment without a ref');
  return { ref: plainRef(source.value), ...(name && { name }) };
}
