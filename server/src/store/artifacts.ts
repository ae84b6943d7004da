import { hash } from 'node:crypto';
import { create } from '@bufbuild/protobuf';
import { type ArtifactRef, ArtifactRefSchema } from '#proto';
import { quote, Refusal } from '../errors.js';
import type { Queryable } from './database.js';
import { lineage } from './entries.js';

/** A session, as of an entry. */
export interface ArtifactUser {
  readonly key: string;
  readonly seq: number;
}

const SHA256 = /^[0-9a-f]{64}$/;
/** Bytes travel as hex. In rows of this size, Postgres encodes one while this process decodes another. */
const ROW_BYTES = 256 * 1024;

export const refOf = (data: Uint8Array, mediaType: string): ArtifactRef =>
  create(ArtifactRefSchema, { sha256: hash('sha256', data), bytes: data.length, mediaType });

/** Putting bytes again also mends a corrupt copy. With a `user`, they are that session's at once. */
export async function putArtifact(
  database: Queryable,
  tenant: string,
  data: Uint8Array,
  mediaType: string,
  user?: ArtifactUser,
): Promise<ArtifactRef> {
  const ref = refOf(data, mediaType);
  await database.query(
    `with used as (select key from fenceline.sessions where key = $4 for key share), put as (
       insert into fenceline.artifacts as a (tenant, sha256, data, put_at)
       select $1::text, $2::text, $3::bytea, now() where $4::uuid is null
       union all
       select $1::text, $2::text, $3::bytea, null from used
       on conflict on constraint artifacts_pkey do update
       set put_at = coalesce(excluded.put_at, a.put_at),
         data = case when a.data = excluded.data then a.data else excluded.data end
     )
     insert into fenceline.artifact_uses as u (session, seq, tenant, sha256)
     select key, $5, $1, $2 from used
     on conflict on constraint artifact_uses_pkey do update set seq = excluded.seq where excluded.seq < u.seq`,
    [tenant, ref.sha256, data, user?.key ?? null, user?.seq ?? 0],
  );
  return ref;
}

/** Verified bytes. With a `sessionKey`, only an artifact that the session uses is found. */
export async function readArtifact(
  database: Queryable,
  tenant: string,
  ref: ArtifactRef,
  sessionKey?: string,
): Promise<Uint8Array> {
  if (!SHA256.test(ref.sha256)) throw notFound(ref);
  const rows = await database.query<{ start: number; piece: Uint8Array }>(
    `select start, substring(data from start + 1 for ${ROW_BYTES}) as piece
     from fenceline.artifacts a, generate_series(0, octet_length(data), ${ROW_BYTES}) start
     where tenant = $1 and sha256 = $2 and ${usedBy('$3')}`,
    [tenant, ref.sha256, sessionKey ?? null],
  );
  if (rows.length === 0) throw notFound(ref);
  const data = Buffer.concat(rows.sort((a, b) => a.start - b.start).map(({ piece }) => piece));
  if (refOf(data, '').sha256 !== ref.sha256) {
    throw new Refusal('artifact_corrupt', `The stored bytes of artifact ${ref.sha256} do not match its hash`);
  }
  return data;
}

/** Throws unless every ref names stored bytes of its size. */
export async function requireArtifacts(
  database: Queryable,
  tenant: string,
  refs: readonly ArtifactRef[],
  sessionKey?: string,
): Promise<void> {
  if (refs.length === 0) return;
  const rows = await database.query<{ sha256: string; bytes: number }>(
    `select sha256, octet_length(data) as bytes from fenceline.artifacts a
     where tenant = $1 and sha256 = any ($2) and ${usedBy('$3')}`,
    [tenant, refs.map(({ sha256 }) => sha256).filter((sha256) => SHA256.test(sha256)), sessionKey ?? null],
  );
  const sizes = new Map(rows.map(({ sha256, bytes }) => [sha256, bytes]));
  const missing = refs.find(({ sha256, bytes }) => sizes.get(sha256) !== bytes);
  if (missing) throw notFound(missing);
}

const usedBy = (sessionKey: string): string =>
  `(${sessionKey}::uuid is null or exists (
     with recursive ${lineage(sessionKey)}
     select from lineage l, lateral (
       select from fenceline.artifact_uses where session = l.key and sha256 = a.sha256 and seq <= l.last offset 0
     ) u))`;

const notFound = ({ sha256 }: ArtifactRef): Refusal =>
  new Refusal('artifact_not_found', `There is no artifact ${quote(sha256)} of that size`);
