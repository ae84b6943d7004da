/** Reads a body by the byte count, and tells `onChunk` of each chunk before it is kept. */
export class BodyReader {
  private readonly chunks: AsyncIterator<Uint8Array>;
  private held: Uint8Array[] = [];
  private heldBytes = 0;

  constructor(
    body: AsyncIterable<Uint8Array>,
    private readonly onChunk: (bytes: number) => void,
  ) {
    this.chunks = body[Symbol.asyncIterator]();
  }

  /** What has arrived and not been read. */
  get pending(): number {
    return this.heldBytes;
  }

  /** Returns fewer than `count` bytes only at the end of the body. */
  async read(count: number): Promise<Buffer> {
    while (this.heldBytes < count) {
      const { done, value } = await this.chunks.next();
      if (done) break;
      this.onChunk(value.length);
      this.held.push(value);
      this.heldBytes += value.length;
    }
    const [first] = this.held;
    const all =
      first && this.held.length === 1
        ? Buffer.from(first.buffer, first.byteOffset, first.length)
        : Buffer.concat(this.held);
    this.held = all.length > count ? [all.subarray(count)] : [];
    this.heldBytes = Math.max(all.length - count, 0);
    return all.subarray(0, count);
  }

  /** A body left half read would block its connection, and a sender may not read until it has sent. */
  async discard(): Promise<void> {
    this.held = [];
    while (!(await this.chunks.next()).done);
  }
}
