/** Limits an `LRUCache` to a number of entries. Its own `max` option would allocate memory for all of them at once. */
export function atMost(entries: number): { maxSize: number; sizeCalculation: () => number } {
  return { maxSize: entries, sizeCalculation: () => 1 };
}
