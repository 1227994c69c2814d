import { createHash } from 'node:crypto';

export type Random = ReturnType<typeof randomFrom>;

/** The same keys give the same numbers, on any machine. */
export function randomFrom(...keys: (string | number)[]) {
  let drawn = 0;
  const below = (limit: number) =>
    createHash('sha256')
      .update(JSON.stringify([keys, drawn++]))
      .digest()
      .readUInt32BE() % limit;
  return {
    below,
    chance: (percent: number) => below(100) < percent,
    pick: <T>(items: readonly T[]): T => items[below(items.length)]!,
    shuffled: <T>(items: readonly T[]): T[] =>
      items
        .map((item) => ({ item, rank: below(2 ** 32) }))
        .sort((a, b) => a.rank - b.rank)
        .map(({ item }) => item),
  };
}

/** Each key as many times as its weight. */
export const deckOf = <Key extends string>(weights: Partial<Record<Key, number>>): Key[] =>
  Object.entries<number | undefined>(weights).flatMap(([key, weight = 0]) => Array<Key>(weight).fill(key as Key));
