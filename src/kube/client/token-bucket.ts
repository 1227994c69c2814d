/** A rate limit that allows a burst, and serves those who wait in order. */
export class TokenBucket {
  readonly #perMs: number;
  readonly #burst: number;
  #tokens: number;
  #countedAtMs: number | undefined;

  constructor(perSecond: number, burst = Math.ceil(2 * perSecond)) {
    this.#perMs = perSecond / 1000;
    this.#burst = this.#tokens = Math.max(1, burst);
  }

  /** Takes a token, on credit if there is none, and says how many milliseconds to wait before using it. */
  reserve(nowMs: number): number {
    const earned = (nowMs - (this.#countedAtMs ?? nowMs)) * this.#perMs;
    this.#tokens = Math.min(this.#burst, this.#tokens + earned) - 1;
    this.#countedAtMs = nowMs;
    return Math.max(0, -this.#tokens / this.#perMs);
  }
}
