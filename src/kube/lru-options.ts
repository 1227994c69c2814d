/** Limits an `LRUCache` to a number of entries. Its own `max` option would allocate memory for all of them at once. */
export function maxEntries(entries: number): { maxSize: number; sizeCalculation: () => number } {
  return { maxSize: entries, sizeCalculation: () => 1 };
}
