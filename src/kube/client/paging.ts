import { ConnectionError, hasCode } from '../errors.js';

const FIRST_SIZE = 50;
const MAX_SIZE = 500;
/** What a page of this size leaves behind is collected while young, and does not grow the heap. */
const PAGE_BYTES = 2 * 2 ** 20;
const MAX_EXPIRIES = 3;
/** A page is held as bytes, as text and parsed before any limit can count it, and 500 objects can be 750 MiB. */
const MAX_PAGE_BYTES = 32 * 2 ** 20;
const SHRINK_BY = 8;

/** Where one list stands, and how large its next page may be. */
export class Paging {
  /** Undefined for the first page. */
  token: string | undefined;
  #size: number;
  #maxSize: number;
  #expiries = 0;

  constructor(maxSize = MAX_SIZE) {
    this.#maxSize = maxSize;
    this.#size = Math.min(FIRST_SIZE, maxSize);
  }

  /** Where paging is too slow for the server's compaction, only one whole answer can finish. */
  get limit(): string | undefined {
    return this.#expiries < MAX_EXPIRIES ? String(this.#size) : undefined;
  }

  /** Undefined where no smaller page could be asked for. */
  get maxBytes(): number | undefined {
    return this.limit !== undefined && this.#size > 1 ? MAX_PAGE_BYTES : undefined;
  }

  /** Moves on from a page of so many objects and bytes. */
  advance(token: string | undefined, count: number, bytes: number): void {
    this.token = token;
    if (count > 0) this.#size = Math.min(this.#maxSize, Math.ceil((PAGE_BYTES * count) / bytes));
  }

  /** Makes ready for another try after a page has failed, or throws the error. With no token, the list begins anew. */
  recoverFrom(error: unknown): void {
    if (error instanceof ConnectionError && error.errno === 'EMSGSIZE' && this.maxBytes !== undefined) {
      this.#size = this.#maxSize = Math.ceil(this.#size / SHRINK_BY);
    } else if (this.token && hasCode(error, 410) && this.limit !== undefined) {
      this.token = undefined;
      this.#expiries++;
    } else {
      throw error;
    }
  }
}
