import { type Timestamp, timestampMs } from '@bufbuild/protobuf/wkt';
import type { Usage } from '#proto';

const numbers = new Intl.NumberFormat('en');

export const number = (value: number | bigint): string => numbers.format(value);

export const counted = (count: number, noun: string): string => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;

/** `MAX_STEPS` and `rate_limited` as words. */
export const words = (name = 'unknown'): string => name.toLowerCase().replaceAll('_', ' ');

export function duration(ms: number): string {
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (seconds < 60) return `${(ms / 1000).toFixed(1)} s`;
  if (minutes < 60) return `${minutes} min ${seconds % 60} s`;
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

/** What has not happened yet counts as now. */
export const msOf = (time: Timestamp | undefined): number => (time ? timestampMs(time) : Date.now());

export function tokensOf(usage: Usage | undefined): bigint {
  const { inputTokens = 0n, outputTokens = 0n, cacheReadTokens = 0n, cacheWriteTokens = 0n } = usage ?? {};
  return inputTokens + outputTokens + cacheReadTokens + cacheWriteTokens;
}

export function usageText(usage: Usage | undefined): string {
  const { inputTokens = 0n, outputTokens = 0n, cacheReadTokens, cacheWriteTokens } = usage ?? {};
  const parts = [`${number(inputTokens)} in`, `${number(outputTokens)} out`];
  if (cacheReadTokens) parts.push(`${number(cacheReadTokens)} from cache`);
  if (cacheWriteTokens) parts.push(`${number(cacheWriteTokens)} to cache`);
  return parts.join(', ');
}
