export { chunks, parts, rejection, type TokenCounts, usageOf } from './chunks.js';
export { callIdOf, fileOf, inputOf, type Load, loadArtifacts, opaqueOf, resultText, schemaOf } from './content.js';
export { type Exchange, fencedSend, type SendOptions } from './fenced-send.js';
export { classify, Rejected } from './rejections.js';
export type { Reply } from './reply.js';
export type { EventReader, Fetch, Transport } from './transport.js';
