export interface Backoff {
  baseMs: number;
  capMs: number;
}

/**
 * How long to wait after that many failures in a row. The ceiling starts at `baseMs` and doubles up to `capMs`.
 * The wait falls in its upper half, so that what failed together does not retry together.
 */
export function backoffMs(failures: number, { baseMs, capMs }: Backoff, random: () => number = Math.random): number {
  const ceilingMs = Math.min(capMs, baseMs * 2 ** Math.min(Math.max(failures - 1, 0), 64));
  return Math.round((ceilingMs * (1 + random())) / 2);
}
