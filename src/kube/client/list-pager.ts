import { ConnectionError, hasCode } from '../errors.js';

const FIRST_SIZE = 50;
const MAX_SIZE = 500;
/**
 * The target size of a page. V8 frees the garbage from such a page in its young generation, so the heap does not grow.
 */
const PAGE_BYTES = 2 * 2 ** 20;
const MAX_EXPIRED_TOKENS = 3;
/**
 * The hard limit for a page. A page is in memory as bytes, text and objects before any cache limit applies to it, and
 * 500 objects can take 750 MiB.
 */
const MAX_PAGE_BYTES = 32 * 2 ** 20;
const SHRINK_BY = 8;

/** Tracks the continue token of one paginated list, and chooses the size of its next page. */
export class ListPager {
  /** The continue token. It is undefined for the first page. */
  token: string | undefined;
  #size: number;
  #maxSize: number;
  #expiredTokens = 0;

  constructor(maxSize = MAX_SIZE) {
    this.#maxSize = maxSize;
    this.#size = Math.min(FIRST_SIZE, maxSize);
  }

  /**
   * The `limit` parameter. It is undefined after the continue token has expired repeatedly, because only an unpaginated
   * list can then finish before the server compacts etcd.
   */
  get limit(): string | undefined {
    return this.#expiredTokens < MAX_EXPIRED_TOKENS ? String(this.#size) : undefined;
  }

  /** The size limit for the next response. It is undefined if no smaller page could be requested instead. */
  get maxBytes(): number | undefined {
    return this.limit !== undefined && this.#size > 1 ? MAX_PAGE_BYTES : undefined;
  }

  /** Records a page that was received, and sizes the next page from its average object size. */
  advance(token: string | undefined, count: number, bytes: number): void {
    this.token = token;
    if (count > 0) this.#size = Math.min(this.#maxSize, Math.ceil((PAGE_BYTES * count) / bytes));
  }

  /** Prepares to retry a failed page, or rethrows the error. If `token` is then undefined, the list starts again. */
  recoverFrom(error: unknown): void {
    if (error instanceof ConnectionError && error.errno === 'EMSGSIZE' && this.maxBytes !== undefined) {
      this.#size = this.#maxSize = Math.ceil(this.#size / SHRINK_BY);
    } else if (this.token && hasCode(error, 410) && this.limit !== undefined) {
      this.token = undefined;
      this.#expiredTokens++;
    } else {
      throw error;
    }
  }
}
