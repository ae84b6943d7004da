import { create } from '@bufbuild/protobuf';
import { type Usage, UsageSchema } from '#proto';

export const noUsage: Usage = create(UsageSchema);

const MAX_UINT64 = 2n ** 64n - 1n;

/** Saturates, so that an adapter's absurd count cannot make a record unencodable. */
const add = (a: bigint, b: bigint): bigint => (a + b > MAX_UINT64 ? MAX_UINT64 : a + b);
const addOptional = (a?: bigint, b?: bigint): bigint | undefined => (a === undefined ? b : add(a, b ?? 0n));

export function addUsage(total: Usage, more: Usage | undefined): Usage {
  if (!more) return total;
  return {
    $typeName: total.$typeName,
    inputTokens: add(total.inputTokens, more.inputTokens),
    outputTokens: add(total.outputTokens, more.outputTokens),
    cacheReadTokens: addOptional(total.cacheReadTokens, more.cacheReadTokens),
    cacheWriteTokens: addOptional(total.cacheWriteTokens, more.cacheWriteTokens),
  };
}

export const totalTokens = (usage: Usage): bigint =>
  usage.inputTokens + usage.outputTokens + (usage.cacheReadTokens ?? 0n) + (usage.cacheWriteTokens ?? 0n);

/** Undoes an earlier `addUsage`. */
export function subtractUsage(total: Usage, part: Usage | undefined): Usage {
  if (!part) return total;
  const negated = (count?: bigint): bigint | undefined => (count === undefined ? undefined : -count);
  return addUsage(total, {
    ...part,
    inputTokens: -part.inputTokens,
    outputTokens: -part.outputTokens,
    cacheReadTokens: negated(part.cacheReadTokens),
    cacheWriteTokens: negated(part.cacheWriteTokens),
  });
}
