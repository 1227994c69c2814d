import type { Outcome } from '../converge/outcome.js';
import type { Stall } from '../converge/report/pass-result.js';

/** The keys that keep a `vcsync sync` from being done. `run` needs no such list, because it never ends. */
export class PendingKeys {
  /** Keys that are planned again after a timer, such as those whose replace is under way. `sync` waits for them. */
  private readonly polled = new Set<string>();
  /** Keys that wait for a dependency, with the reason. If nothing else is left, `sync` ends and reports them. */
  readonly waiting = new Map<string, string>();

  get isPolling(): boolean {
    return this.polled.size > 0;
  }

  forget(key: string): void {
    this.polled.delete(key);
    this.waiting.delete(key);
  }

  /** Returns when to plan the key again. A dependency is polled only if its plan asks for that, and not past the deadline. */
  note(key: string, outcome: Outcome, stall: Stall | undefined, isPastDeadline: boolean): number | undefined {
    if (outcome.waiting === undefined) return undefined;
    if (stall?.is === 'waiting') {
      this.waiting.set(key, stall.reason);
      if (stall.requeueAfterMs === undefined || isPastDeadline) return undefined;
    }
    this.polled.add(key);
    return outcome.requeueAfterMs;
  }
}
