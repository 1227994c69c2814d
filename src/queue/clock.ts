export interface Clock {
  /** Returns monotonic time in milliseconds. */
  nowMs(): number;
  /** Calls `callback` after `ms`. Returns a function that cancels the timer. */
  after(ms: number, callback: () => void): () => void;
}

// Node fires a longer timer immediately. Firing early at this limit is harmless, because it only reconciles a key
// again.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  nowMs: () => performance.now(),
  after(ms, callback) {
    const timer = setTimeout(callback, Math.min(Math.max(Math.ceil(ms), 0), LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};
