import { isObject, type Json } from '../../json/value.js';

export interface Usage {
  readonly objects: number;
  readonly bytes: number;
}

export const NO_USAGE: Usage = { objects: 0, bytes: 0 };

/** A cache may not grow. The message names the limit and the remedy. */
export class LimitError extends Error {
  override readonly name = 'LimitError';
}

/** About the length of the JSON text, without making it. */
export function bytesOf(value: Json | undefined): number {
  if (value === undefined) return 0;
  if (typeof value === 'string') return value.length + 2;
  let bytes = 2;
  if (Array.isArray(value)) for (const item of value) bytes += bytesOf(item) + 1;
  else if (isObject(value)) for (const key in value) bytes += key.length + 4 + bytesOf(value[key]);
  else bytes = 4;
  return bytes;
}

/** The usage once `before` has given way to `after`. */
export function exchanged(usage: Usage, before: Json | undefined, after: Json | undefined): Usage {
  return {
    objects: usage.objects + Number(after !== undefined) - Number(before !== undefined),
    bytes: usage.bytes + bytesOf(after) - bytesOf(before),
  };
}

/** What several caches may hold between them. */
export class Budget {
  readonly #shares = new Map<object, Usage>();
  #total = NO_USAGE;

  constructor(
    private readonly limits: Usage,
    private readonly describe: (exceeded: keyof Usage) => string,
  ) {}

  get total(): Usage {
    return this.#total;
  }

  /** Sets the share of one cache. Where that would pass a limit it throws `LimitError`, and the share stays. */
  claim(owner: object, usage: Usage): void {
    const { objects, bytes } = this.#shares.get(owner) ?? NO_USAGE;
    const total = {
      objects: this.#total.objects - objects + usage.objects,
      bytes: this.#total.bytes - bytes + usage.bytes,
    };
    if (total.objects > this.limits.objects) throw new LimitError(this.describe('objects'));
    if (total.bytes > this.limits.bytes) throw new LimitError(this.describe('bytes'));
    this.#shares.set(owner, usage);
    this.#total = total;
  }
}
