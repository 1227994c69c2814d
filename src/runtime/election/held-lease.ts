/** A write was not sent, because another replica may have taken over the tenant. */
class LeaseLostError extends Error {
  override readonly name = 'LeaseLostError';
}

/** A reading of both clocks. The monotonic clock stops while the machine sleeps, and the wall clock can be set back. */
export interface ClockReading {
  readonly monotonicMs: number;
  readonly wallMs: number;
}

export const readClocks = (): ClockReading => ({ monotonicMs: performance.now(), wallMs: Date.now() });

/** One continuous period in which this replica holds a tenant's Lease. */
export class HeldLease {
  readonly #draining = new AbortController();
  readonly #ended = new AbortController();
  #timer: NodeJS.Timeout | undefined;
  #renewedAt: ClockReading;

  /** The period ends `validMs` after the last successful renewal was sent. */
  constructor(
    private readonly validMs: number,
    sentAt: ClockReading,
  ) {
    this.#renewedAt = sentAt;
    this.extend(sentAt);
  }

  /** Aborts when no new work may start. Running work may finish, unless `ended` has aborted too. */
  get draining(): AbortSignal {
    return this.#draining.signal;
  }

  /** Aborts when no more requests may be sent. */
  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  /**
   * Throws unless a write may be sent now. It reads the clocks, because a paused process resumes before its timers
   * fire.
   */
  assertHeld(): void {
    if (this.#leftMs() <= 0) this.#expire();
    this.ended.throwIfAborted();
  }

  extend(sentAt: ClockReading): void {
    if (this.#leftMs() <= 0) this.#expire();
    if (this.ended.aborted) return;
    this.#renewedAt = sentAt;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#expire(), this.#leftMs());
  }

  startDraining(why: string): void {
    this.#draining.abort(new Error(why));
  }

  end(why: string): void {
    clearTimeout(this.#timer);
    this.startDraining(why);
    this.#ended.abort(new LeaseLostError(why));
  }

  #expire(): void {
    this.end('the Lease was not renewed in time');
  }

  #leftMs(): number {
    const { monotonicMs, wallMs } = this.#renewedAt;
    return this.validMs - Math.max(performance.now() - monotonicMs, Date.now() - wallMs);
  }
}
