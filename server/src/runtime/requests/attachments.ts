import { create } from '@bufbuild/protobuf';
import { type ArtifactRef, type Attachment, AttachmentSchema } from '#proto';
import { quote, Refusal } from '../../errors.js';
import { checkLimit, type Limits } from '../../limits.js';
import { putArtifact, refOf, requireArtifacts } from '../../store/artifacts.js';
import type { Queryable } from '../../store/database.js';

/** The artifacts that a request names. They are stored last, so that a refused request stores nothing. */
export type Uploads = { readonly ref: ArtifactRef; readonly data?: Uint8Array }[];

const MEDIA_TYPE = /^[a-z0-9][\w!#$&^.+-]{0,126}\/[a-z0-9][\w!#$&^.+-]{0,126}$/;
const MAX_NAME_CHARS = 255;

/** Lower case and without parameters, which is how models list what they accept. */
export function checkMediaType(mediaType: string): string {
  const essence = (mediaType.split(';', 1)[0] ?? '').trim().toLowerCase();
  if (MEDIA_TYPE.test(essence)) return essence;
  throw new Refusal('invalid_request', `The media_type ${quote(mediaType)} is not of the form image/png`);
}

export function upload(limits: Limits, uploads: Uploads, data: Uint8Array, mediaType: string): ArtifactRef {
  checkLimit(limits, 'artifactBytes', data.length, 'The size of an artifact');
  const ref = refOf(data, checkMediaType(mediaType));
  uploads.push({ ref, data });
  return ref;
}

/** The attachment as a history holds it: by ref. */
export function byRef(limits: Limits, uploads: Uploads, { source, name }: Attachment): Attachment {
  if (!source.case) throw new Refusal('invalid_request', 'An attachment needs a ref or inline data');
  if (name.length > MAX_NAME_CHARS) {
    throw new Refusal('invalid_request', `An attachment's name is longer than ${MAX_NAME_CHARS} characters`);
  }
  let ref: ArtifactRef;
  if (source.case === 'inline') {
    ref = upload(limits, uploads, source.value.data, source.value.mediaType);
  } else {
    ref = { ...source.value, $unknown: undefined, mediaType: checkMediaType(source.value.mediaType) };
    uploads.push({ ref });
  }
  return create(AttachmentSchema, { name, source: { case: 'ref', value: ref } });
}

/** With a `sessionKey`, a ref must name an artifact that the session already uses. */
export async function storeUploads(
  database: Queryable,
  tenant: string,
  uploads: Uploads,
  sessionKey?: string,
): Promise<void> {
  await requireArtifacts(
    database,
    tenant,
    uploads.flatMap(({ ref, data }) => (data ? [] : [ref])),
    sessionKey,
  );
  for (const { ref, data } of uploads) if (data) await putArtifact(database, tenant, data, ref.mediaType);
}
