/**
 * Two bytes on the wire can decode to an object of a hundred, so size alone does not bound memory.
 * These count a message's fields without building it, and stop once the count is over `max`.
 */
import type { DescMessage } from '@bufbuild/protobuf';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';

/** Throws if the bytes are not a message. None of our requests is recursive, so this is shallow. */
export function countBinaryFields(schema: DescMessage | undefined, bytes: Uint8Array, max: number): number {
  const reader = new BinaryReader(bytes);
  let count = 0;
  while (reader.pos < reader.len && count <= max) {
    const [number, wireType] = reader.tag();
    const field = schema?.fields.find((other) => other.number === number);
    count++;
    // Whatever the wire type says, as the decoder does.
    if (field?.message) count += countBinaryFields(field.message, reader.bytes(), max - count);
    else if (wireType === WireType.StartGroup) throw new Error('it holds a group');
    else reader.skip(wireType, number);
  }
  return count;
}

const [QUOTE, BACKSLASH, COMMA, BRACKET, BRACE] = [0x22, 0x5c, 0x2c, 0x5b, 0x7b];

export function countJsonFields(bytes: Uint8Array, max: number): number {
  let count = 0;
  let inString = false;
  for (let i = 0; i < bytes.length && count <= max; i++) {
    const byte = bytes[i];
    if (byte === QUOTE) inString = !inString;
    else if (inString) i += Number(byte === BACKSLASH);
    else if (byte === COMMA || byte === BRACKET || byte === BRACE) count++;
  }
  return count;
}
