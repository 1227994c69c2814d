import { isObject, type Json } from '../../json/value.js';

export interface CacheUsage {
  readonly objects: number;
  readonly bytes: number;
}

export const NO_USAGE: CacheUsage = { objects: 0, bytes: 0 };

/** The caches have reached their size limit. The message names the limit and says what to do. */
export class LimitError extends Error {
  override readonly name = 'LimitError';
}

/** Estimates the length of a value's JSON text without serializing it. */
export function bytesOf(value: Json | undefined): number {
  if (value === undefined) return 0;
  if (typeof value === 'string') return value.length + 2;
  let bytes = 2;
  if (Array.isArray(value)) for (const item of value) bytes += bytesOf(item) + 1;
  else if (isObject(value)) for (const key in value) bytes += key.length + 4 + bytesOf(value[key]);
  else bytes = 4;
  return bytes;
}

/** Returns the usage after the object `before` is replaced with `after`. */
export function usageAfterChange(usage: CacheUsage, before: Json | undefined, after: Json | undefined): CacheUsage {
  return {
    objects: usage.objects + Number(after !== undefined) - Number(before !== undefined),
    bytes: usage.bytes + bytesOf(after) - bytesOf(before),
  };
}

/** A size limit that several caches share. */
export class CacheBudget {
  readonly #usageByCache = new Map<object, CacheUsage>();
  #total = NO_USAGE;

  constructor(
    private readonly limits: CacheUsage,
    private readonly describe: (exceeded: keyof CacheUsage) => string,
  ) {}

  get total(): CacheUsage {
    return this.#total;
  }

  /** Sets the usage of one cache. If the total would exceed a limit, it throws `LimitError` and changes nothing. */
  setUsage(owner: object, usage: CacheUsage): void {
    const { objects, bytes } = this.#usageByCache.get(owner) ?? NO_USAGE;
    const total = {
      objects: this.#total.objects - objects + usage.objects,
      bytes: this.#total.bytes - bytes + usage.bytes,
    };
    if (total.objects > this.limits.objects) throw new LimitError(this.describe('objects'));
    if (total.bytes > this.limits.bytes) throw new LimitError(this.describe('bytes'));
    if (usage.objects > 0) this.#usageByCache.set(owner, usage);
    else this.#usageByCache.delete(owner);
    this.#total = total;
  }
}
