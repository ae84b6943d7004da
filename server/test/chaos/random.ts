import { createHash } from 'node:crypto';

/** A sequence of choices that depends only on its names, such as a seed and a purpose. */
export function randomOf(...names: (string | number)[]) {
  let drawn = 0;
  const next = () => createHash('sha256').update(`${names} ${drawn++}`).digest().readUInt32BE() / 2 ** 32;
  const between = (low: number, high: number) => low + Math.floor(next() * (high - low + 1));
  return {
    between,
    chance: (probability: number) => next() < probability,
    pick: <T>(items: readonly T[]) => items[between(0, items.length - 1)],
    shuffled: <T>(items: readonly T[]) =>
      items
        .map((item) => ({ item, rank: next() }))
        .sort((a, b) => a.rank - b.rank)
        .map(({ item }) => item),
  };
}

export type Random = ReturnType<typeof randomOf>;
