const headerBytes = 5;

/** Frames the concatenation of `parts` as one message of a Connect stream. */
export function envelope(parts: readonly Uint8Array[]): Buffer {
  const framed = Buffer.concat([Buffer.alloc(headerBytes), ...parts]);
  framed.writeUInt32BE(framed.length - headerBytes, 1);
  return framed;
}

/** Returns a function that takes a Connect stream's bytes, however they are cut, and reports each whole message. */
export function envelopeSplitter(onMessage: (flags: number, data: Buffer) => void): (chunk: Buffer) => void {
  let held: Buffer[] = [];
  let heldBytes = 0;
  let wanted = headerBytes;
  return (chunk) => {
    held.push(chunk);
    heldBytes += chunk.length;
    if (heldBytes < wanted) return;
    const bytes = held.length === 1 ? chunk : Buffer.concat(held);
    let offset = 0;
    for (;;) {
      heldBytes = bytes.length - offset;
      wanted = heldBytes < headerBytes ? headerBytes : headerBytes + bytes.readUInt32BE(offset + 1);
      if (heldBytes < wanted) break;
      onMessage(bytes.readUInt8(offset), bytes.subarray(offset + headerBytes, offset + wanted));
      offset += wanted;
    }
    held = heldBytes > 0 ? [bytes.subarray(offset)] : [];
  };
}
