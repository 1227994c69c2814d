export interface Backoff {
  baseMs: number;
  capMs: number;
}

/**
 * Returns the delay after a number of consecutive failures. Its upper limit starts at `baseMs` and doubles up to
 * `capMs`. The delay is random between half of that limit and the limit, so that keys which failed together do not
 * retry together.
 */
export function backoffMs(failures: number, { baseMs, capMs }: Backoff, random: () => number = Math.random): number {
  const ceilingMs = Math.min(capMs, baseMs * 2 ** Math.min(Math.max(failures - 1, 0), 64));
  return Math.round((ceilingMs * (1 + random())) / 2);
}
