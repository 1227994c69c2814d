/** A value that is fetched on first use. Concurrent callers share one fetch, and a failure is not cached. */
export class CachedFetch<T> {
  readonly #fetch: () => Promise<T>;
  #latest: { value: Promise<T>; sentAtMs: number } | undefined;

  constructor(fetch: () => Promise<T>) {
    this.#fetch = fetch;
  }

  /** Returns the value from a fetch that started at or after the given `performance.now()` time. */
  fetchedSince(earliestMs: number): Promise<T> {
    if (this.#latest && this.#latest.sentAtMs >= earliestMs) return this.#latest.value;
    const latest = { sentAtMs: performance.now(), value: this.#fetch() };
    this.#latest = latest;
    latest.value.catch(() => {
      if (this.#latest === latest) this.#latest = undefined;
    });
    return latest.value;
  }
}
