import { readFile } from 'node:fs/promises';
import { basename, extname } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { InlineAttachment } from '../attachments.js';
import { ConfigError } from '../errors.js';

const mediaTypes: Readonly<Record<string, string>> = {
  '.gif': 'image/gif',
  '.jpeg': 'image/jpeg',
  '.jpg': 'image/jpeg',
  '.pdf': 'application/pdf',
  '.png': 'image/png',
  '.txt': 'text/plain',
  '.webp': 'image/webp',
};

/** Reads a file for a prompt or a tool result. The media type defaults to what its extension says. */
export async function fileAttachment(file: string | URL, mediaType?: string): Promise<InlineAttachment> {
  const name = basename(typeof file === 'string' ? file : fileURLToPath(file));
  const type = mediaType ?? mediaTypes[extname(name).toLowerCase()];
  if (!type) throw new ConfigError('unknown_media_type', `Pass the media type of ${JSON.stringify(name)}`);
  return { data: await readFile(file), mediaType: type, name };
}
