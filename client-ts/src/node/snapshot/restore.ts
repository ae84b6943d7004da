import { create, toBinary } from '@bufbuild/protobuf';
import type { AgentOptions } from '../../agent.js';
import type { Connection } from '../../connection/connection.js';
import { FencelineError } from '../../errors.js';
import { type Message, MessageSchema } from '../../gen/fenceline/v1/content_pb.js';
import type { ArtifactPiece, Session } from '../../gen/fenceline/v1/session_pb.js';
import { AgentSettingsSchema } from '../../gen/fenceline/v1/settings_pb.js';
import { encodeSettings } from '../../settings.js';
import { readSnapshot } from './read.js';

/** A call ends with the turn that reaches either of these. */
const BATCH = { turns: 500, bytes: 4 * 1024 * 1024 };

interface Batch {
  readonly messages: Message[];
  readonly artifacts: Map<string, ArtifactPiece[]>;
  turns: number;
  bytes: number;
}

const emptyBatch = (): Batch => ({ messages: [], artifacts: new Map(), turns: 0, bytes: 0 });

/** Imports a snapshot that has been read and found intact. The caller's settings take the place of the saved ones. */
export async function restore(
  connection: Connection,
  file: string,
  saved: Session,
  options: AgentOptions<unknown>,
): Promise<Session | undefined> {
  const given = Object.entries(encodeSettings(options)).filter(([, value]) => value !== undefined);
  const settings = { ...(saved.settings ?? create(AgentSettingsSchema)), ...Object.fromEntries(given) };
  const session = { ...saved, settings, agent: options.agent ?? saved.agent };

  async function send({ messages, artifacts, bytes }: Batch): Promise<Session | undefined> {
    const request = { session, messages, provider: options.provider };
    const attempt = async (): Promise<Session | undefined> =>
      (await connection.call(({ sessions }, call) => sessions.importSession(request, call), bytes)).session;
    try {
      return await attempt();
    } catch (error) {
      // Artifacts go only when asked for, so a stale or refused import stores none.
      if (!(error instanceof FencelineError) || error.code !== 'artifact_not_found') throw error;
      for (const pieces of artifacts.values()) await put(connection, pieces);
      return attempt();
    }
  }

  let batch = emptyBatch();
  let ahead: ArtifactPiece[] = [];
  await readSnapshot(file, async (item) => {
    if (item.case === 'artifact') ahead.push(item.value);
    if (item.case !== 'message') return;
    if (item.value.turn !== batch.messages.at(-1)?.turn) {
      if (batch.turns >= BATCH.turns || batch.bytes >= BATCH.bytes) {
        await send(batch);
        batch = emptyBatch();
      }
      batch.turns++;
    }
    addTo(batch, item.value, ahead);
    ahead = [];
  });
  return send(batch);
}

function addTo(batch: Batch, message: Message, artifacts: readonly ArtifactPiece[]): void {
  batch.messages.push(message);
  batch.bytes += toBinary(MessageSchema, message).length;
  for (const piece of artifacts) {
    const sha256 = piece.ref?.sha256 ?? '';
    batch.artifacts.set(sha256, [...(batch.artifacts.get(sha256) ?? []), piece]);
    batch.bytes += piece.data.length;
  }
}

async function put(connection: Connection, pieces: readonly ArtifactPiece[]): Promise<void> {
  // Only a ref keeps a media type, and an adapter's own may be one that PutArtifact would refuse.
  const request = { data: Buffer.concat(pieces.map(({ data }) => data)), mediaType: 'application/octet-stream' };
  await connection.call(({ artifacts }, call) => artifacts.putArtifact(request, call), request.data.length);
}
