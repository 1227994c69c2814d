/** Options for an `LRUCache` of at most so many entries. With `max`, it would take the room for all of them at once. */
export function atMost(entries: number): { maxSize: number; sizeCalculation: () => number } {
  return { maxSize: entries, sizeCalculation: () => 1 };
}
