import { backoffMs, type Backoff } from './backoff.js';
import type { Clock } from './clock.js';
import { FairKeyQueue } from './fair-key-queue.js';

const RETRY: Backoff = { baseMs: 100, capMs: 30_000 };

export interface SubQueueOptions {
  name: string;
  /** Processes one key, and never runs concurrently for the same key. An error is retried with a backoff. */
  work: (key: string) => Promise<{ requeueAfterMs?: number } | undefined>;
  /** Returns a key's group. The groups of a sub-queue are served round-robin. */
  groupOf: (key: string) => string;
  /**
   * Called for each error until the signal aborts, with the key's number of consecutive failures. It must not throw.
   */
  onError: (key: string, error: unknown, failures: number) => void;
  /** Called after each success with the time since the key was added, including failed attempts. */
  onLag?: ((ms: number) => void) | undefined;
  /** After this many consecutive failures, a key is dropped until it is added again. The default is no limit. */
  maxAttempts?: number;
  /** Aborting drops queued keys and timers. Work that is already running must check the signal itself. */
  signal: AbortSignal;
}

/** One user's part of a `WorkQueue`. Like client-go's workqueue, it holds each key once and retries with backoff. */
export interface SubQueue {
  readonly name: string;
  /** The number of keys that are waiting for a worker slot. */
  readonly depth: number;
  readonly running: number;
  /** The number of keys that are waiting for a retry. */
  readonly retrying: number;
  /** Queues a key. A queued key is not duplicated, a running key runs again afterwards, and a backoff is cut short. */
  add(key: string): void;
  /** Adds a key after a delay. Each key has one timer, and the earliest time wins. */
  addAfter(key: string, ms: number): void;
  /** Cancels the timer that `addAfter` set for a key. A pending retry is not cancelled. */
  cancelAddAfter(key: string): void;
  /** Resolves when no key is queued, running or waiting for a retry, or on abort. `addAfter` timers do not count. */
  idle(): Promise<void>;
  /** Resolves when the signal has aborted and all running work has ended. */
  drained(): Promise<void>;
}

/** What a sub-queue needs from its `WorkQueue`. */
export interface SubQueueParent {
  clock: Clock;
  random: () => number;
  /** Called when the sub-queue has a key that is ready to run. */
  onReady: () => void;
}

interface Timer {
  dueMs: number;
  cause: 'retry' | 'addAfter';
  cancel: () => void;
}

/** Tracks the state of each key in one sub-queue. The `WorkQueue` decides when a key runs. */
export class SubQueueState implements SubQueue {
  private readonly queued: FairKeyQueue;
  private readonly active = new Set<string>();
  private readonly addedWhileActive = new Set<string>();
  private readonly awaitingRetry = new Set<string>();
  private readonly failures = new Map<string, number>();
  private readonly addedAtMs = new Map<string, number>();
  private readonly timers = new Map<string, Timer>();
  private readonly idleWaiters: (() => void)[] = [];
  private readonly drainWaiters: (() => void)[] = [];

  constructor(
    private readonly options: SubQueueOptions,
    private readonly parent: SubQueueParent,
  ) {
    this.queued = new FairKeyQueue(options.groupOf);
    options.signal.addEventListener('abort', () => this.dropAll(), { once: true });
  }

  get name(): string {
    return this.options.name;
  }

  get depth(): number {
    return this.queued.size;
  }

  get running(): number {
    return this.active.size;
  }

  get retrying(): number {
    return this.awaitingRetry.size;
  }

  add(key: string): void {
    if (this.options.signal.aborted) return;
    if (!this.addedAtMs.has(key)) this.addedAtMs.set(key, this.parent.clock.nowMs());
    if (this.active.has(key)) {
      this.addedWhileActive.add(key);
      return;
    }
    this.queued.add(key);
    this.awaitingRetry.delete(key);
    const timer = this.timers.get(key);
    if (timer?.cause === 'retry') {
      timer.cancel();
      this.timers.delete(key);
    }
    this.parent.onReady();
  }

  addAfter(key: string, ms: number): void {
    this.setTimer(key, ms, 'addAfter');
  }

  cancelAddAfter(key: string): void {
    const timer = this.timers.get(key);
    if (timer?.cause !== 'addAfter' || this.awaitingRetry.has(key)) return;
    timer.cancel();
    this.timers.delete(key);
  }

  idle(): Promise<void> {
    return this.wait(this.idleWaiters);
  }

  drained(): Promise<void> {
    return this.wait(this.drainWaiters);
  }

  /** Runs the next key. Rejects only if `onError` throws. */
  async runNext(): Promise<void> {
    const key = this.queued.take();
    if (key === undefined) return;
    const { clock } = this.parent;
    const addedAtMs = this.addedAtMs.get(key) ?? clock.nowMs();
    this.addedAtMs.delete(key);
    this.active.add(key);
    try {
      const result = await this.options.work(key);
      this.failures.delete(key);
      this.options.onLag?.(clock.nowMs() - addedAtMs);
      if (result?.requeueAfterMs !== undefined) this.addAfter(key, result.requeueAfterMs);
    } catch (error) {
      this.fail(key, error);
      if (this.awaitingRetry.has(key)) this.addedAtMs.set(key, addedAtMs);
    } finally {
      this.active.delete(key);
      if (this.addedWhileActive.delete(key)) this.add(key);
      this.releaseWaiters();
    }
  }

  private fail(key: string, error: unknown): void {
    const { signal, maxAttempts = Infinity, onError } = this.options;
    if (signal.aborted) return;
    const failures = (this.failures.get(key) ?? 0) + 1;
    this.failures.set(key, failures);
    if (failures < maxAttempts) {
      this.awaitingRetry.add(key);
      this.setTimer(key, backoffMs(failures, RETRY, this.parent.random), 'retry');
    } else if (!this.addedWhileActive.has(key)) {
      this.failures.delete(key);
    }
    onError(key, error, failures);
  }

  private setTimer(key: string, ms: number, cause: Timer['cause']): void {
    if (this.options.signal.aborted) return;
    const { clock } = this.parent;
    const dueMs = clock.nowMs() + ms;
    const existing = this.timers.get(key);
    if (existing && existing.dueMs <= dueMs) {
      // The existing timer now also serves `addAfter`, so an `add` that ends the backoff must not cancel it.
      if (cause === 'addAfter') existing.cause = cause;
      return;
    }
    existing?.cancel();
    const cancel = clock.after(ms, () => {
      this.timers.delete(key);
      this.add(key);
    });
    this.timers.set(key, { dueMs, cause: existing?.cause === 'addAfter' ? 'addAfter' : cause, cancel });
  }

  private dropAll(): void {
    for (const timer of this.timers.values()) timer.cancel();
    const { queued, timers, addedWhileActive, awaitingRetry, failures, addedAtMs } = this;
    for (const held of [queued, timers, addedWhileActive, awaitingRetry, failures, addedAtMs]) held.clear();
    this.releaseWaiters();
  }

  private wait(waiters: (() => void)[]): Promise<void> {
    return new Promise((resolve) => {
      waiters.push(resolve);
      this.releaseWaiters();
    });
  }

  private releaseWaiters(): void {
    const { aborted } = this.options.signal;
    if (aborted || this.depth + this.running + this.retrying === 0) {
      for (const resolve of this.idleWaiters.splice(0)) resolve();
    }
    if (aborted && this.running === 0) {
      for (const resolve of this.drainWaiters.splice(0)) resolve();
    }
  }
}
