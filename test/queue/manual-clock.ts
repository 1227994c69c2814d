import type { Clock } from '../../src/queue/clock.js';

/** A clock that moves only when told to. */
export class ManualClock implements Clock {
  private ms = 0;
  private readonly timers = new Set<{ dueMs: number; callback: () => void }>();

  /** How long each timer has left. */
  get waitsMs(): number[] {
    return [...this.timers].map(({ dueMs }) => dueMs - this.ms);
  }

  nowMs(): number {
    return this.ms;
  }

  after(ms: number, callback: () => void): () => void {
    const timer = { dueMs: this.ms + ms, callback };
    this.timers.add(timer);
    return () => this.timers.delete(timer);
  }

  advance(ms: number): void {
    this.ms += ms;
    for (const timer of this.timers) {
      if (timer.dueMs <= this.ms && this.timers.delete(timer)) timer.callback();
    }
  }
}
