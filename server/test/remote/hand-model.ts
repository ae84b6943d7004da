import { createHash, randomUUID } from 'node:crypto';
import { create, toBinary } from '@bufbuild/protobuf';
import {
  ArtifactRefSchema,
  FinishReason,
  ModelChunkSchema,
  ModelInfoSchema,
  PromptSchema,
  RejectionReason,
  Role,
} from '#proto';
import { failed, type Model, ok } from '../../src/models/model.js';

export const chunk = (kind, value) => create(ModelChunkSchema, { kind: { case: kind, value } });
export const textPart = (value) => chunk('part', { kind: { case: 'text', value } });
export const done = chunk('done', { finishReason: FinishReason.COMPLETE, usage: { inputTokens: 3n } });

/** A model that fences, then plays `reply`. `sent` lists the requests that got past the fence. */
export function handModel(reply): Model & { sent: { request; signal: AbortSignal }[] } {
  const sent = [];
  return {
    sent,
    info: create(ModelInfoSchema, { name: 'hand', adapter: 'test', accepts: ['image/png'] }),
    async *send(request, context, { signal }) {
      if (!(await context.fence()).ok) return yield chunk('rejected', { reason: RejectionReason.STALE_EPOCH });
      sent.push({ request, signal });
      yield* reply({ request, context, signal });
    },
  };
}

export function requestOf(text = 'Hello') {
  const prompt = create(PromptSchema, {
    messages: [{ role: Role.USER, parts: [{ kind: { case: 'text', value: text } }] }],
  });
  return { requestId: randomUUID(), attempt: 1, prompt, bytes: toBinary(PromptSchema, prompt) };
}

export function memoryContext(overrides = {}) {
  const blocks = new Map<string, Uint8Array>();
  return {
    blocks,
    sessionId: 'session',
    epoch: 1,
    fence: async () => ok(undefined),
    read: async ({ sha256 }) => (blocks.has(sha256) ? ok(blocks.get(sha256)) : failed('artifact_not_found')),
    async put(data, mediaType) {
      const sha256 = createHash('sha256').update(data).digest('hex');
      blocks.set(sha256, data);
      return create(ArtifactRefSchema, { sha256, bytes: data.length, mediaType });
    },
    ...overrides,
  };
}
