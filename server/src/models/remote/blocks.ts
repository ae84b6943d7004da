import { hash } from 'node:crypto';
import { create } from '@bufbuild/protobuf';
import { type ArtifactRef, ArtifactRefSchema, type Part } from '#proto';
import type { ModelContext } from '../model.js';

/**
 * The opaque blocks of one reply. They are named here and stored later, by whichever host
 * takes the reply, so a model never waits for a host that may be gone.
 */
export class Blocks {
  readonly #bySha256 = new Map<string, Uint8Array>();
  bytes = 0;

  keep(data: Uint8Array, mediaType?: string): ArtifactRef {
    const sha256 = hash('sha256', data);
    // A copy, since a small Buffer would pin the whole pool that it was cut from.
    this.#bySha256.set(sha256, new Uint8Array(data));
    this.bytes += data.length;
    return create(ArtifactRefSchema, {
      sha256,
      bytes: data.length,
      mediaType: mediaType || 'application/octet-stream',
    });
  }

  /** Puts the block that `part` names, and returns the part as that host may see it. */
  async putFor(part: Part, host: ModelContext): Promise<Part> {
    const data = part.opaque && this.#bySha256.get(part.opaque.sha256);
    return data ? { ...part, opaque: await host.put(data, part.opaque?.mediaType) } : part;
  }
}
