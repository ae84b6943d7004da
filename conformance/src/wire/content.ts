import { createHash, randomBytes } from 'node:crypto';
import { create } from '@bufbuild/protobuf';
import { type ArtifactRef, ArtifactRefSchema, type Part, type ToolCall, type Usage } from '#proto';

/** Text that no other case or run uses. It is also a valid name or id. */
export const unique = (): string => `conformance-${randomBytes(10).toString('hex')}`;

export const sha256 = (data: Uint8Array): string => createHash('sha256').update(data).digest('hex');

export const refOf = (data: Uint8Array, mediaType: string): ArtifactRef =>
  create(ArtifactRefSchema, { sha256: sha256(data), bytes: data.length, mediaType });

const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';

/** A one-pixel PNG, made unique by bytes after its end. */
export const uniquePng = (): Uint8Array => new Uint8Array([...Buffer.from(PIXEL, 'base64'), ...randomBytes(12)]);

export const textPart = (value: string): { kind: { case: 'text'; value: string } } => ({
  kind: { case: 'text', value },
});

export const refPart = (ref: ArtifactRef) =>
  ({ kind: { case: 'attachment', value: { source: { case: 'ref', value: ref } } } }) as const;

export const textOf = (parts: readonly Part[], type: 'text' | 'reasoning' = 'text'): string =>
  parts.map(({ kind }) => (kind.case === type ? kind.value : '')).join('');

export const toolCallsOf = (parts: readonly Part[]): ToolCall[] =>
  parts.flatMap(({ kind }) => (kind.case === 'toolCall' ? [kind.value] : []));

export interface Tokens {
  readonly input: number;
  readonly output: number;
  readonly cacheRead: number;
  readonly cacheWrite: number;
}

export const tokensOf = (usage: Usage | undefined): Tokens => ({
  input: Number(usage?.inputTokens ?? 0),
  output: Number(usage?.outputTokens ?? 0),
  cacheRead: Number(usage?.cacheReadTokens ?? 0),
  cacheWrite: Number(usage?.cacheWriteTokens ?? 0),
});

/** Parsing and printing this JSON again would round its number and reorder its keys. */
export const FRAGILE_JSON = '{"z":9007199254740993,"2":"b","1":"a"}';

export const AWKWARD_TEXT = 'naïve 日本語 👩‍👩‍👧 "quoted" \\ <b>\n\ttab \u2028 end';
