import { LRUCache } from 'lru-cache';
import { backoffMs } from '../queue/backoff.js';
import type { Clock } from '../queue/clock.js';
import { maxEntries } from '../kube/lru-options.js';

const MAX_TRACKED = 10_000;
const MAX_TOKENS_TRACKED = 100_000;
/** After this many corrections in quick succession, we assume that another writer keeps undoing them. */
const DRIFT_LOOP_CORRECTIONS = 3;
const DRIFT_LOOP_RESET_MS = 30_000;
const DRIFT_LOOP_BACKOFF = { baseMs: 2_000, capMs: 5 * 60_000 };
const REFUSAL_RETRY = { baseMs: 1_000, capMs: 10 * 60_000 };

interface BackoffState {
  readonly count: number;
  readonly dueMs: number;
}

/**
 * Tracks when to retry objects that are refused, waiting or drifting. It is kept in memory only, because losing it only
 * causes a few early retries.
 */
export class BackoffTracker {
  private readonly corrections = new LRUCache<string, BackoffState>(maxEntries(MAX_TRACKED));
  private readonly refusals = new LRUCache<string, BackoffState & { readonly wasDue?: true }>(maxEntries(MAX_TRACKED));
  private readonly waits = new LRUCache<string, { stages: Set<string>; sinceMs: number }>(maxEntries(MAX_TRACKED));
  private readonly dependencyWaits = new LRUCache<string, number>(maxEntries(MAX_TRACKED));
  private readonly issuedTokens = new LRUCache<string, number>(maxEntries(MAX_TOKENS_TRACKED));

  constructor(private readonly clock: Clock) {}

  noteCorrection(key: string): void {
    const count = (this.recentCorrections(key)?.count ?? 0) + 1;
    const pauseMs =
      count < DRIFT_LOOP_CORRECTIONS ? 0 : backoffMs(count - DRIFT_LOOP_CORRECTIONS + 1, DRIFT_LOOP_BACKOFF);
    this.corrections.set(key, { count, dueMs: this.clock.nowMs() + pauseMs });
  }

  /** Returns the backoff for an object whose corrections another writer keeps undoing. Undefined for any other. */
  driftLoop(key: string): { readonly pauseMs: number; readonly endsInMs: number } | undefined {
    const recent = this.recentCorrections(key);
    if (!recent || recent.count < DRIFT_LOOP_CORRECTIONS) return undefined;
    const leftMs = recent.dueMs - this.clock.nowMs();
    return { pauseMs: Math.max(0, leftMs), endsInMs: leftMs + DRIFT_LOOP_RESET_MS };
  }

  /**
   * Whether to send a refused write again. False for a refusal from before a restart, so that a restart sends nothing.
   */
  isRetryDue(key: string): boolean {
    return (this.refusals.get(key)?.dueMs ?? Infinity) <= this.clock.nowMs();
  }

  /** Returns the time until the next retry. */
  noteRefusal(key: string, wasSent: boolean): number {
    const earlier = this.refusals.get(key);
    const nowMs = this.clock.nowMs();
    if (earlier && !wasSent && !earlier.wasDue) {
      // This pass may have started just before the retry was due, so the retry stays due for one more pass. If that
      // pass sends nothing either, the longest delay applies.
      if (earlier.dueMs <= nowMs) this.refusals.set(key, { ...earlier, wasDue: true });
      return Math.max(0, earlier.dueMs - nowMs);
    }
    const count = (earlier?.count ?? 0) + 1;
    const delayMs = wasSent ? backoffMs(count, REFUSAL_RETRY) : REFUSAL_RETRY.capMs;
    this.refusals.set(key, { count, dueMs: nowMs + delayMs });
    return delayMs;
  }

  /**
   * Returns the time since the wait last reached a new stage. A return to an earlier stage does not count as progress.
   */
  waitedMs(key: string, stage: string): number {
    const nowMs = this.clock.nowMs();
    const wait = this.waits.get(key) ?? { stages: new Set<string>(), sinceMs: nowMs };
    this.waits.set(key, wait);
    if (wait.stages.has(stage) || wait.stages.size >= MAX_TRACKED) return nowMs - wait.sinceMs;
    wait.stages.add(stage);
    wait.sinceMs = nowMs;
    return 0;
  }

  /** How long the object has been waiting for dependencies without a break. */
  dependencyWaitMs(key: string): number {
    const nowMs = this.clock.nowMs();
    return nowMs - (this.dependencyWaits.get(key) ?? nowMs);
  }

  /** Starts the wait for dependencies unless it has started already, and returns how long it has lasted. */
  noteDependencyWait(key: string): number {
    if (!this.dependencyWaits.has(key)) this.dependencyWaits.set(key, this.clock.nowMs());
    return this.dependencyWaitMs(key);
  }

  noteDependenciesReady(key: string): void {
    this.dependencyWaits.delete(key);
  }

  noteIssuedToken(key: string): void {
    this.issuedTokens.set(key, this.clock.nowMs());
  }

  /** Returns Infinity if this process has not requested a token for the object. */
  msSinceIssuedToken(key: string): number {
    return this.clock.nowMs() - (this.issuedTokens.get(key) ?? -Infinity);
  }

  noteSuccess(key: string): void {
    this.refusals.delete(key);
    this.waits.delete(key);
  }

  private recentCorrections(key: string): BackoffState | undefined {
    const recent = this.corrections.get(key);
    return recent && this.clock.nowMs() < recent.dueMs + DRIFT_LOOP_RESET_MS ? recent : undefined;
  }
}
