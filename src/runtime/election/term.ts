/** A write was not sent, since this replica may no longer be the only one to serve the tenant. */
export class LeaseLostError extends Error {
  override readonly name = 'LeaseLostError';
}

/** A moment by both clocks: the monotonic one stands still while the machine sleeps, and the other can be set back. */
export interface Moment {
  readonly monotonicMs: number;
  readonly wallMs: number;
}

export const now = (): Moment => ({ monotonicMs: performance.now(), wallMs: Date.now() });

/** One unbroken time for which this replica holds a tenant's Lease. */
export class Term {
  readonly #ending = new AbortController();
  readonly #over = new AbortController();
  #timer: NodeJS.Timeout | undefined;
  #renewedAt: Moment;

  /** It lapses `validMs` after the last renewal that succeeded was sent. */
  constructor(
    private readonly validMs: number,
    sentAt: Moment,
  ) {
    this.#renewedAt = sentAt;
    this.extend(sentAt);
  }

  /** No more work may begin. What is in hand may finish, unless the term is `over`. */
  get ending(): AbortSignal {
    return this.#ending.signal;
  }

  /** Nothing more may be sent. */
  get over(): AbortSignal {
    return this.#over.signal;
  }

  /** Throws unless a write may be sent now. It reads the clocks, since a frozen process wakes before its timers fire. */
  check(): void {
    if (this.#leftMs() <= 0) this.#lapse();
    this.over.throwIfAborted();
  }

  extend(sentAt: Moment): void {
    if (this.#leftMs() <= 0) this.#lapse();
    if (this.over.aborted) return;
    this.#renewedAt = sentAt;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#lapse(), this.#leftMs());
  }

  windDown(): void {
    this.#ending.abort();
  }

  close(why: string): void {
    clearTimeout(this.#timer);
    this.#ending.abort();
    this.#over.abort(new LeaseLostError(why));
  }

  #lapse(): void {
    this.close('the Lease was not renewed in time');
  }

  #leftMs(): number {
    const { monotonicMs, wallMs } = this.#renewedAt;
    return this.validMs - Math.max(performance.now() - monotonicMs, Date.now() - wallMs);
  }
}
