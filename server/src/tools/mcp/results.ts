import { create } from '@bufbuild/protobuf';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { type Attachment, AttachmentSchema } from '#proto';
import { redact } from '../../redact.js';
import type { ToolReport } from '../host-agent.js';

/** What models take. Anything else would have its whole request refused. */
const ATTACHABLE = /^(image\/(png|jpeg|gif|webp)|application\/pdf)$/;

/** Text comes before structured content, which repeats it, and whose large numbers the SDK has rounded. */
export function reportOf(result: CallToolResult, secrets: readonly string[]): ToolReport {
  const texts: string[] = [];
  const attachments: Attachment[] = [];

  function attach(base64: string, type = 'application/octet-stream'): void {
    const data = Buffer.from(base64, 'base64');
    const mediaType = type.toLowerCase();
    if (ATTACHABLE.test(mediaType)) {
      attachments.push(create(AttachmentSchema, { source: { case: 'inline', value: { data, mediaType } } }));
    } else {
      texts.push(mediaType.startsWith('text/') ? data.toString() : `[${data.length} bytes of ${type} were left out]`);
    }
  }

  for (const block of result.content) {
    if (block.type === 'text') texts.push(block.text);
    else if (block.type === 'resource_link') texts.push(`[Resource ${block.name}: ${block.uri}]`);
    else if (block.type !== 'resource') attach(block.data, block.mimeType);
    else if ('text' in block.resource) texts.push(block.resource.text);
    else attach(block.resource.blob, block.resource.mimeType);
  }
  const structured = result.content.length === 0 && result.structuredContent;
  const text = redact(structured ? JSON.stringify(structured) : texts.join('\n'), secrets);
  if (result.isError) return { outcome: { case: 'error', value: text }, attachments };
  return { outcome: { case: 'outputJson', value: structured ? text : JSON.stringify(text) }, attachments };
}

/** The SDK sends JavaScript numbers, and a rounded id would name something else. */
export function parseArguments(inputJson: string): Record<string, unknown> {
  const numbers = inputJson
    .replace(/\\./g, '')
    .replace(/"[^"]*"/g, '')
    .match(/[\d.eE+-]{16,}/g);
  const rounded = numbers?.find((text) => /^-?\d+$/.test(text) && String(Number(text)) !== text);
  if (rounded) throw new Error(`The call was not made: ${rounded} cannot be sent exactly as a number`);
  return JSON.parse(inputJson);
}
