import { fromBinary, mergeFromBinary } from '@bufbuild/protobuf';
import { LRUCache } from 'lru-cache';
import { type Prompt, PromptSchema } from '#proto';

/**
 * Decodes rendered requests. A step's bytes usually extend the last step's, so only the new ones
 * are read, and older messages keep their identity, as `ModelRequest.prompt` promises.
 */
export class PromptDecoder {
  readonly #latest = new LRUCache<string, { bytes: Uint8Array; prompt: Prompt }>({
    max: 4096,
    maxSize: 32 * 1024 * 1024,
    sizeCalculation: ({ bytes }) => bytes.length + 1,
    ttl: 60_000,
    ttlAutopurge: true,
  });

  decode(sessionId: string, bytes: Uint8Array): Prompt {
    const last = this.#latest.get(sessionId);
    const prompt =
      last && Buffer.compare(last.bytes, bytes.subarray(0, last.bytes.length)) === 0
        ? extend(last.prompt, bytes.subarray(last.bytes.length))
        : fromBinary(PromptSchema, bytes);
    this.#latest.set(sessionId, { bytes, prompt });
    return prompt;
  }
}

function extend(last: Prompt, rest: Uint8Array): Prompt {
  const prompt = mergeFromBinary(PromptSchema, { ...last, tools: [...last.tools], messages: [...last.messages] }, rest);
  return prompt.tools.length === last.tools.length ? { ...prompt, tools: last.tools } : prompt;
}
