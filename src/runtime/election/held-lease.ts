/** A write was not sent, since this replica may no longer be the only one to serve the tenant. */
export class LeaseLostError extends Error {
  override readonly name = 'LeaseLostError';
}

/** A moment by both clocks: the monotonic one stands still while the machine sleeps, and the other can be set back. */
export interface ClockReading {
  readonly monotonicMs: number;
  readonly wallMs: number;
}

export const readClocks = (): ClockReading => ({ monotonicMs: performance.now(), wallMs: Date.now() });

/** One unbroken time for which this replica holds a tenant's Lease. */
export class HeldLease {
  readonly #ending = new AbortController();
  readonly #over = new AbortController();
  #timer: NodeJS.Timeout | undefined;
  #renewedAt: ClockReading;

  /** It lapses `validMs` after the last renewal that succeeded was sent. */
  constructor(
    private readonly validMs: number,
    sentAt: ClockReading,
  ) {
    this.#renewedAt = sentAt;
    this.extend(sentAt);
  }

  /** No more work may begin. What is in hand may finish, unless the term is `over`. */
  get draining(): AbortSignal {
    return this.#ending.signal;
  }

  /** Nothing more may be sent. */
  get ended(): AbortSignal {
    return this.#over.signal;
  }

  /** Throws unless a write may be sent now. It reads the clocks, since a frozen process wakes before its timers fire. */
  assertHeld(): void {
    if (this.#leftMs() <= 0) this.#lapse();
    this.ended.throwIfAborted();
  }

  extend(sentAt: ClockReading): void {
    if (this.#leftMs() <= 0) this.#lapse();
    if (this.ended.aborted) return;
    this.#renewedAt = sentAt;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#lapse(), this.#leftMs());
  }

  startDraining(): void {
    this.#ending.abort();
  }

  end(why: string): void {
    clearTimeout(this.#timer);
    this.#ending.abort();
    this.#over.abort(new LeaseLostError(why));
  }

  #lapse(): void {
    this.end('the Lease was not renewed in time');
  }

  #leftMs(): number {
    const { monotonicMs, wallMs } = this.#renewedAt;
    return this.validMs - Math.max(performance.now() - monotonicMs, Date.now() - wallMs);
  }
}
