/** A rate limiter that allows a burst, and serves waiting requests in order. */
export class TokenBucket {
  readonly #perMs: number;
  readonly #burst: number;
  #tokens: number;
  #countedAtMs: number | undefined;

  constructor(perSecond: number, burst = Math.ceil(2 * perSecond)) {
    this.#perMs = perSecond / 1000;
    this.#burst = this.#tokens = Math.max(1, burst);
  }

  /** Reserves a token, even if none is available yet. Returns the milliseconds to wait before using it. */
  reserve(nowMs: number): number {
    const earned = (nowMs - (this.#countedAtMs ?? nowMs)) * this.#perMs;
    this.#tokens = Math.min(this.#burst, this.#tokens + earned) - 1;
    this.#countedAtMs = nowMs;
    return Math.max(0, -this.#tokens / this.#perMs);
  }
}
