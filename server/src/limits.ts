import { Refusal } from './errors.js';

const MiB = 1024 * 1024;

export const defaultLimits = {
  requestBytes: 48 * MiB,
  /** Of one request, at every level: it bounds the memory that decoding takes. */
  requestFields: 250_000,
  artifactBytes: 32 * MiB,
  toolsPerAgent: 512,
  jsonDepth: 128,
  maxSteps: 10_000,
  /** Of the encoded settings, which must fit in one reply. */
  settingsBytes: 3 * MiB,
  metadataBytes: 8 * 1024,
  queuedRuns: 100,
  /** In one ImportSession call, which is one transaction. */
  importTurns: 1000,
  attachmentsPerMessage: 256,
  /** A longer tool output is stored as an artifact, and the history holds this much of it. */
  toolOutputChars: 128 * 1024,
  scheduleInputBytes: 256 * 1024,
  /** How many occurrences each schedule remembers. */
  scheduleHistory: 1000,

  // On each node. Past these, new work is shed as `overloaded`.
  runsPerNode: 20_000,
  runsPerTenant: 10_000,
  streamsPerTenant: 30_000,
  /** Of all the requests that are being read or answered. */
  bufferedBytes: 192 * MiB,
};

export type Limits = Readonly<typeof defaultLimits>;

export function checkLimit(limits: Limits, limit: keyof Limits, actual: number, subject: string): void {
  if (actual <= limits[limit]) return;
  throw new Refusal('limit_exceeded', `${subject} is ${actual}, over the ${limit} limit of ${limits[limit]}`, {
    limit,
  });
}
