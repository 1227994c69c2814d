/** The prefix of keys for objects that a live copy refers to. Such a key has the object's name on the host. */
export const HOST_REFERENCE_PREFIX = 'host:';

/** Tracks which objects the synced objects refer to. The keys are target keys. */
export class ReferenceIndex {
  private readonly from = new Map<string, readonly string[]>();
  private readonly counts = new Map<string, number>();

  has(key: string): boolean {
    return this.counts.has(key);
  }

  /** Replaces what one object refers to. Returns the keys that gained their first referrer or lost their last. */
  set(referrer: string, keys: readonly string[]): string[] {
    const before = this.from.get(referrer) ?? [];
    const had = new Map([...before, ...keys].map((key) => [key, this.has(key)]));
    for (const key of keys) this.counts.set(key, (this.counts.get(key) ?? 0) + 1);
    for (const key of before) {
      const count = (this.counts.get(key) ?? 0) - 1;
      if (count > 0) this.counts.set(key, count);
      else this.counts.delete(key);
    }
    if (keys.length > 0) this.from.set(referrer, keys);
    else this.from.delete(referrer);
    return [...had].flatMap(([key, was]) => (was === this.has(key) ? [] : [key]));
  }
}
