import { type DescMethod, fromBinary, fromJsonString } from '@bufbuild/protobuf';
import { Code, ConnectError } from '@connectrpc/connect';
import { compressedFlag, encodeEnvelope } from '@connectrpc/connect/protocol';
import { compressionBrotli, compressionGzip } from '@connectrpc/connect-node';
import { messageOf, quote, Refusal } from '../../errors.js';
import type { Node } from '../../runtime/node.js';
import { undecodable } from '../errors.js';
import { BodyReader } from './body-reader.js';
import { countBinaryFields, countJsonFields } from './count-fields.js';

const PREFIX_BYTES = 5;
/** Most messages inflate to less, and so need not set room aside for the largest possible. */
const FIRST_INFLATE_BYTES = 256 * 1024;

/**
 * One call's request messages, on their way to Connect. Each is bounded in size, fields and time,
 * and is inflated, here: Connect's own refusals would name no limit and carry no code.
 */
export class Intake {
  private readonly json: boolean;
  private readonly enveloped: boolean;
  private readonly encoding: string | null;
  private readonly declaredBytes: number;
  private heldBytes = 0;
  private released = false;
  /** Until the handler has it decoded. */
  private message?: Uint8Array;

  /** Takes the headers that describe the body as it was sent out of `header`. */
  constructor(
    private readonly node: Pick<Node, 'limits' | 'timing' | 'load'>,
    private readonly method: DescMethod,
    header: Headers,
    private readonly maxBytes: number,
  ) {
    const type = header.get('content-type')?.toLowerCase() ?? '';
    const grpc = type.startsWith('application/grpc');
    this.json = /^[^;]*json/.test(type);
    this.enveloped = grpc || type.startsWith('application/connect+');
    this.encoding = header.get(grpc ? 'grpc-encoding' : `${this.enveloped ? 'connect-' : ''}content-encoding`);
    this.declaredBytes = Number(header.get('content-length'));
    header.delete('content-encoding');
    header.delete('content-length');
  }

  async *read(body: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    const reader = new BodyReader(body, (bytes) => this.hold(bytes));
    try {
      if (this.method.methodKind !== 'bidi_streaming') {
        this.message = await this.inTime(this.enveloped ? this.onlyEnvelope(reader) : this.wholeBody(reader));
        yield this.enveloped ? encodeEnvelope(0, this.message) : this.message;
        return;
      }
      for (let prefix = await reader.read(PREFIX_BYTES); prefix.length > 0; prefix = await reader.read(PREFIX_BYTES)) {
        yield encodeEnvelope(0, await this.inTime(this.envelope(reader, prefix)));
        this.hold(reader.pending - this.heldBytes);
      }
    } catch (error) {
      this.release();
      reader.discard().catch(() => {});
      throw error instanceof Refusal ? error.toConnectError() : ConnectError.from(error, Code.Canceled);
    }
  }

  /** The call has let go of its request. */
  release(): void {
    this.hold(-this.heldBytes);
    this.released = true;
    this.message = undefined;
  }

  decoded(): void {
    this.message = undefined;
  }

  /** Why Connect could not decode the message, if that is what kept it from the handler. */
  get defect(): Refusal | undefined {
    const { message, method } = this;
    try {
      if (message && this.json) fromJsonString(method.input, new TextDecoder().decode(message));
      else if (message) fromBinary(method.input, message);
      return undefined;
    } catch (error) {
      return undecodable(messageOf(error));
    }
  }

  private async wholeBody(reader: BodyReader): Promise<Uint8Array> {
    if (this.declaredBytes > this.maxBytes) throw this.tooLarge();
    const bytes = await reader.read(this.maxBytes + 1);
    if (bytes.length > this.maxBytes) throw this.tooLarge();
    return this.checked(this.encoding && this.encoding !== 'identity' ? await this.inflate(bytes) : bytes);
  }

  private async onlyEnvelope(reader: BodyReader): Promise<Uint8Array> {
    const message = await this.envelope(reader, await reader.read(PREFIX_BYTES));
    if ((await reader.read(1)).length > 0) throw undecodable('it has more than one message');
    return message;
  }

  private async envelope(reader: BodyReader, prefix: Buffer): Promise<Uint8Array> {
    const flags = prefix[0] ?? 0;
    if (prefix.length < PREFIX_BYTES || flags > compressedFlag) throw undecodable('it has no message envelope');
    const size = prefix.readUInt32BE(1);
    if (size > this.maxBytes) throw this.tooLarge();
    const bytes = await reader.read(size);
    if (bytes.length < size) throw undecodable('it is cut short');
    return this.checked(flags === compressedFlag ? await this.inflate(bytes) : bytes);
  }

  private async inflate(bytes: Uint8Array): Promise<Uint8Array> {
    const compression = [compressionGzip, compressionBrotli].find(({ name }) => name === this.encoding);
    if (!compression) throw undecodable(`its compression is ${quote(this.encoding ?? 'not named')}, not gzip or br`);
    for (const room of [Math.min(FIRST_INFLATE_BYTES, this.maxBytes), this.maxBytes]) {
      if (room > FIRST_INFLATE_BYTES) this.hold(room);
      try {
        const inflated = await compression.decompress(bytes, room);
        this.hold(inflated.length - (room > FIRST_INFLATE_BYTES ? room : 0));
        return inflated;
      } catch (error) {
        if (error instanceof Refusal) throw error;
        if (ConnectError.from(error).code !== Code.ResourceExhausted) throw undecodable(`it is not ${this.encoding}`);
      }
    }
    throw this.tooLarge();
  }

  private checked(bytes: Uint8Array): Uint8Array {
    const max = this.node.limits.requestFields;
    if (bytes.length <= max) return bytes;
    try {
      if ((this.json ? countJsonFields(bytes, max) : countBinaryFields(this.method.input, bytes, max)) <= max)
        return bytes;
    } catch (error) {
      throw undecodable(messageOf(error));
    }
    throw exceeded('requestFields', `The request has more fields than the requestFields limit of ${max}`);
  }

  private inTime<T>(reading: Promise<T>): Promise<T> {
    const { requestMs } = this.node.timing;
    return new Promise((resolve, reject) => {
      const late = (): void =>
        reject(exceeded('requestMs', `The request took over requestMs, ${requestMs}, to arrive`));
      const timer = setTimeout(late, requestMs).unref();
      reading.then(resolve, reject).finally(() => clearTimeout(timer));
    });
  }

  private hold(bytes: number): void {
    if (this.released && bytes > 0) throw new ConnectError('The call is over', Code.Canceled);
    if (this.released) return;
    if (bytes > 0) this.node.load.buffer(this.heldBytes, bytes);
    else this.node.load.bufferedBytes += bytes;
    this.heldBytes += bytes;
  }

  private tooLarge(): Refusal {
    const limit = this.maxBytes === this.node.limits.requestBytes ? 'the requestBytes limit' : "this method's limit";
    return exceeded('requestBytes', `The request is over ${limit} of ${this.maxBytes} bytes`);
  }
}

const exceeded = (limit: string, message: string): Refusal => new Refusal('limit_exceeded', message, { limit });
