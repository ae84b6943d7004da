import { createHash, randomUUID } from 'node:crypto';
import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { afterAll, beforeEach } from 'vitest';
import { ArtifactRefSchema, MessageSchema, type ModelChunk, type Part, PromptSchema, Role } from '#proto';
import { failed, type Model, type ModelContext, type ModelRequest, ok } from '../../src/models/model.js';
import { startProvider } from '../support/provider.js';

type PromptInit = MessageInitShape<typeof PromptSchema>;
type Parts = NonNullable<MessageInitShape<typeof MessageSchema>['parts']>;

const message = (role: Role, parts: Parts) => create(MessageSchema, { role, parts });

export const text = (value: string) => ({ kind: { case: 'text' as const, value } });
export const user = (value: string, ...more: Parts) => message(Role.USER, [text(value), ...more]);
export const assistant = (...parts: Parts) => message(Role.ASSISTANT, parts);
export const attachment = (value, name = '') => ({ name, source: { case: 'ref' as const, value } });
export const attached = (ref, name = '') => ({ kind: { case: 'attachment' as const, value: attachment(ref, name) } });

/** The result of the call in `part`. */
export function resultOf(part: Part | undefined, outputJson: string, more = {}) {
  if (part?.kind.case !== 'toolCall') throw new Error('Expected a tool call');
  const { id, tool, providerId } = part.kind.value;
  const outcome = { case: 'outputJson' as const, value: outputJson };
  return message(Role.TOOL, [
    { kind: { case: 'toolResult', value: { callId: id, tool, providerId, outcome, ...more } } },
  ]);
}

export const lookupTool = { name: 'lookup', description: 'Finds an order', inputSchemaJson: '{"type":"object"}' };

export function requestOf(init: PromptInit = {}): ModelRequest {
  const prompt = create(PromptSchema, { messages: [user('Hi')], ...init });
  return { requestId: randomUUID(), attempt: 1, prompt, bytes: toBinary(PromptSchema, prompt) };
}

/** A context with artifacts in memory, whose epoch a test can take away. */
export class TestContext implements ModelContext {
  readonly sessionId = randomUUID();
  readonly epoch = 1;
  readonly artifacts = new Map<string, Uint8Array>();
  stale = false;
  fences = 0;

  async fence() {
    this.fences++;
    return this.stale ? failed('stale_epoch') : ok(undefined);
  }

  async read({ sha256 }) {
    const bytes = this.artifacts.get(sha256);
    return bytes ? ok(bytes) : failed('artifact_not_found');
  }

  async put(bytes: Uint8Array, mediaType = 'application/octet-stream') {
    const sha256 = createHash('sha256').update(bytes).digest('hex');
    this.artifacts.set(sha256, bytes);
    return create(ArtifactRefSchema, { sha256, bytes: bytes.length, mediaType });
  }
}

/** Reads a reply to its end. `error` is set when the stream threw. */
export async function collect(stream: AsyncIterable<ModelChunk>) {
  const chunks: ModelChunk['kind'][] = [];
  let error: Error | undefined;
  try {
    for await (const { kind } of stream) chunks.push(kind);
  } catch (thrown) {
    error = thrown;
  }
  const all = (name: string) => chunks.filter((kind) => kind.case === name).map((kind) => kind.value);
  return {
    chunks,
    error,
    text: all('textDelta').join(''),
    thinking: all('thinkingDelta').join(''),
    parts: all('part') as Part[],
    done: chunks.find((kind) => kind.case === 'done')?.value,
    rejected: chunks.find((kind) => kind.case === 'rejected')?.value,
  };
}

export const ask = (model: Model, prompt: PromptInit = {}, context = new TestContext()) =>
  collect(model.send(requestOf(prompt), context));

/** A strict provider for one test file, reset before each test. */
export async function sharedProvider() {
  const provider = await startProvider();
  beforeEach(() => provider.reset());
  afterAll(() => provider.close());
  return provider;
}
