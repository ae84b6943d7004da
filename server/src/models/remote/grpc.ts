import {
  create,
  type DescMessage,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from '@bufbuild/protobuf';
import { status } from '@grpc/grpc-js';
import { messageOf } from '../../errors.js';

// ModelService runs on grpc-js, whose streams take about half the CPU time of Connect's.

export const encoder =
  <Schema extends DescMessage>(schema: Schema) =>
  (message: MessageInitShape<Schema>): Buffer => {
    const bytes = toBinary(schema, create(schema, message));
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  };

export const decoder =
  <Schema extends DescMessage>(schema: Schema) =>
  (bytes: Buffer): MessageShape<Schema> =>
    fromBinary(schema, new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength));

/** For both ends of a connection. */
export const channelOptions = {
  // Lets a large request cross a slow link without a round trip for every 64 KiB.
  'grpc-node.flow_control_window': 4 * 1024 * 1024,
  // Finds a peer that vanished. gRPC servers hang up on a client that pings more often than every five minutes.
  'grpc.keepalive_time_ms': 310_000,
};

/** Whether a token survives the trip in a header unchanged. */
export const isHeaderSafe = (token: string): boolean => /^[\x21-\x7e]+$/.test(token);

export interface Failure {
  readonly code: status;
  readonly details: string;
}

/** An error that reaches the caller under a status of its own. */
export const failure = (code: status, details: string): Error & Failure =>
  Object.assign(new Error(details), { code, details });

/** Anything thrown, as a status. */
export function failureOf(error: unknown): Failure {
  const { code, details } = Object(error);
  return typeof code === 'number' && typeof details === 'string'
    ? { code, details }
    : { code: status.UNKNOWN, details: messageOf(error) };
}
