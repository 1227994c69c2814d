/** A value that is fetched when first needed. Concurrent callers share one fetch, and a failure is not kept. */
export class Fetched<T> {
  readonly #fetch: () => Promise<T>;
  #latest: { value: Promise<T>; sentAtMs: number } | undefined;

  constructor(fetch: () => Promise<T>) {
    this.#fetch = fetch;
  }

  /** The value from a fetch that began at or after that `performance.now()`. */
  since(earliestMs: number): Promise<T> {
    if (this.#latest && this.#latest.sentAtMs >= earliestMs) return this.#latest.value;
    const latest = { sentAtMs: performance.now(), value: this.#fetch() };
    this.#latest = latest;
    latest.value.catch(() => {
      if (this.#latest === latest) this.#latest = undefined;
    });
    return latest.value;
  }
}
