import {
  type ArtifactRef,
  type Attachment,
  type Message,
  type Part,
  type PromptTool,
  RejectionReason,
  type ToolCall,
  type ToolResult,
} from '#proto';
import { quote } from '../../errors.js';
import type { JsonObject } from '../../json.js';
import type { ModelContext } from '../model.js';
import { parseExact } from './exact-json.js';
import { objectOr, str } from './json.js';
import { Rejected } from './rejections.js';

export const IMAGE_TYPES: readonly string[] = ['image/jpeg', 'image/png', 'image/gif', 'image/webp'];
export const PLAIN_TEXT = 'text/plain';
/** What the built-in adapters take by default. */
export const ACCEPTS: readonly string[] = [...IMAGE_TYPES, 'application/pdf', PLAIN_TEXT];

/** The bytes of a ref that `loadArtifacts` has read. */
export type Load = (ref: ArtifactRef) => Buffer;

/** Reads the opaque blocks and attachments of `messages`, so that rendering them need not wait. */
export async function loadArtifacts(messages: readonly Message[], context: ModelContext): Promise<Load> {
  const loaded = new Map<string, Buffer>();
  for (const ref of refsIn(messages)) {
    if (loaded.has(ref.sha256)) continue;
    const read = await context.read(ref);
    if (!read.ok) {
      const { code } = read.error;
      const reason = code === 'stale_epoch' ? RejectionReason.STALE_EPOCH : RejectionReason.CONTENT_UNSUPPORTED;
      throw new Rejected(reason, `Could not read artifact ${ref.sha256}: ${code}`);
    }
    loaded.set(ref.sha256, Buffer.from(read.value.buffer, read.value.byteOffset, read.value.byteLength));
  }
  return ({ sha256 }) => {
    const bytes = loaded.get(sha256);
    if (!bytes) throw new Error(`Artifact ${sha256} is not in these messages`);
    return bytes;
  };
}

function refsIn(messages: readonly Message[]): ArtifactRef[] {
  const refs: ArtifactRef[] = [];
  for (const { parts } of messages) {
    for (const { kind, opaque } of parts) {
      if (opaque) refs.push(opaque);
      if (kind.case === 'attachment') refs.push(refOf(kind.value));
      if (kind.case === 'toolResult') refs.push(...kind.value.attachments.map(refOf));
    }
  }
  return refs;
}

function refOf({ source }: Attachment): ArtifactRef {
  if (source.case === 'ref') return source.value;
  throw new Rejected(RejectionReason.CONTENT_UNSUPPORTED, 'An attachment in a prompt must be a ref');
}

/** What `Reply.part` stored beside a part. A long number is a placeholder, which `Transport` restores in a string body. */
export const opaqueOf = ({ opaque }: Part, load: Load): JsonObject =>
  opaque ? parseExact(load(opaque).toString()) : {};

export interface AttachedFile {
  readonly name: string;
  /** One of the accepted types. */
  readonly mediaType: string;
  readonly bytes: Buffer;
}

export function fileOf(attachment: Attachment, accepts: readonly string[], load: Load): AttachedFile {
  const ref = refOf(attachment);
  const { mediaType } = ref;
  if (accepts.includes(mediaType)) return { name: attachment.name, mediaType, bytes: load(ref) };
  throw new Rejected(RejectionReason.CONTENT_UNSUPPORTED, `This model cannot take ${quote(mediaType)} attachments`);
}

export const textOf = (file: AttachedFile): string => new TextDecoder().decode(file.bytes);

/** A text file for an API that has no block for one. */
export const fileInWords = (file: AttachedFile): string => `Attached file ${str(file.name)}:\n${textOf(file)}`;

export const dataUrlOf = (file: AttachedFile): string =>
  `data:${file.mediaType};base64,${file.bytes.toString('base64')}`;

/** A call and its result get the same id: the provider's own if every provider would take it. */
export function callIdOf(part: ToolCall | ToolResult): string {
  if (/^[\w-]{1,64}$/.test(part.providerId)) return part.providerId;
  return 'callId' in part ? part.callId : part.id;
}

export const inputOf = (call: ToolCall): string => objectOr(call.inputJson, '{}');

export const schemaOf = (tool: PromptTool): string =>
  objectOr(tool.inputSchemaJson, '{"type":"object","properties":{}}');

/** A result as the model reads it: a JSON string bare, other JSON as written, a failure with its code. */
export function resultText({ outcome }: ToolResult): string {
  if (outcome.case === 'error') return `Error (${outcome.value.code}): ${outcome.value.message}`;
  const json = outcome.value ?? '';
  return json.trimStart().startsWith('"') ? JSON.parse(json) : json;
}

/** For an output schema that the provider cannot enforce. The host checks the answer either way. */
export const withSchemaInWords = (systemPrompt: string, schemaJson: string): string =>
  `${systemPrompt}\n\nGive your final answer as JSON alone, with no other text. It must satisfy this JSON Schema:\n${schemaJson}`.trimStart();
