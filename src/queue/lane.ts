import { backoffMs, type Backoff } from './backoff.js';
import type { Clock } from './clock.js';
import { FairLine } from './fair-line.js';

const RETRY: Backoff = { baseMs: 100, capMs: 30_000 };

export interface LaneOptions {
  name: string;
  /** Never runs twice at once for one key. A throw is retried with backoff, from 100 ms to 30 s. */
  work: (key: string) => Promise<{ requeueAfterMs?: number } | undefined>;
  /** The groups of a lane take turns. */
  groupOf: (key: string) => string;
  /** Told of each throw before the abort, with the key's failures in a row. Must not throw. */
  onError: (key: string, error: unknown, failures: number) => void;
  /** Told, when work succeeds, how long it is since the key was added. Failed tries count towards that. */
  onLag?: ((ms: number) => void) | undefined;
  /** After this many failures in a row, a key is forgotten until it is added again. Omitted: never. */
  maxAttempts?: number;
  /** Drops queued keys and timers. Running work must watch the signal itself. */
  signal: AbortSignal;
}

export interface Lane {
  readonly name: string;
  /** Keys that wait for a slot. */
  readonly depth: number;
  readonly running: number;
  /** Keys that wait out a backoff. */
  readonly retrying: number;
  /** Runs the key soon: once if it is queued already, again if it is running, and at once if it is in backoff. */
  add(key: string): void;
  /** Adds the key later. A key has one timer, and the earliest wins. */
  addAfter(key: string, ms: number): void;
  /** Takes back what `addAfter` asked for. A retry stays. */
  cancelLater(key: string): void;
  /** Resolves when no key is queued, running or in backoff, or on abort. Timers that were asked for do not count. */
  idle(): Promise<void>;
  /** Resolves when the lane is aborted and its running work has ended. */
  drained(): Promise<void>;
}

/** What a lane needs of its queue. */
export interface LaneHost {
  clock: Clock;
  random: () => number;
  /** The lane has a key that could run. */
  onReady: () => void;
}

interface Timer {
  dueMs: number;
  cause: 'retry' | 'request';
  cancel: () => void;
}

/** The state of each key of one lane. When a key runs is the queue's choice. */
export class KeyedLane implements Lane {
  private readonly line: FairLine;
  private readonly active = new Set<string>();
  private readonly addedWhileActive = new Set<string>();
  private readonly awaitingRetry = new Set<string>();
  private readonly failures = new Map<string, number>();
  private readonly addedAtMs = new Map<string, number>();
  private readonly timers = new Map<string, Timer>();
  private readonly idleWaiters: (() => void)[] = [];
  private readonly drainWaiters: (() => void)[] = [];

  constructor(
    private readonly options: LaneOptions,
    private readonly host: LaneHost,
  ) {
    this.line = new FairLine(options.groupOf);
    options.signal.addEventListener('abort', () => this.dropAll(), { once: true });
  }

  get name(): string {
    return this.options.name;
  }

  get depth(): number {
    return this.line.size;
  }

  get running(): number {
    return this.active.size;
  }

  get retrying(): number {
    return this.awaitingRetry.size;
  }

  add(key: string): void {
    if (this.options.signal.aborted) return;
    if (!this.addedAtMs.has(key)) this.addedAtMs.set(key, this.host.clock.nowMs());
    if (this.active.has(key)) {
      this.addedWhileActive.add(key);
      return;
    }
    this.line.add(key);
    this.awaitingRetry.delete(key);
    const timer = this.timers.get(key);
    if (timer?.cause === 'retry') {
      timer.cancel();
      this.timers.delete(key);
    }
    this.host.onReady();
  }

  addAfter(key: string, ms: number): void {
    this.setTimer(key, ms, 'request');
  }

  cancelLater(key: string): void {
    const timer = this.timers.get(key);
    if (timer?.cause !== 'request' || this.awaitingRetry.has(key)) return;
    timer.cancel();
    this.timers.delete(key);
  }

  idle(): Promise<void> {
    return this.wait(this.idleWaiters);
  }

  drained(): Promise<void> {
    return this.wait(this.drainWaiters);
  }

  /** Takes the key whose turn it is, and runs it. Rejects only if `onError` throws. */
  async runNext(): Promise<void> {
    const key = this.line.take();
    if (key === undefined) return;
    const { clock } = this.host;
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
      this.setTimer(key, backoffMs(failures, RETRY, this.host.random), 'retry');
    } else if (!this.addedWhileActive.has(key)) {
      this.failures.delete(key);
    }
    onError(key, error, failures);
  }

  private setTimer(key: string, ms: number, cause: Timer['cause']): void {
    if (this.options.signal.aborted) return;
    const { clock } = this.host;
    const dueMs = clock.nowMs() + ms;
    const standing = this.timers.get(key);
    if (standing && standing.dueMs <= dueMs) {
      // The timer now stands for the request too, and so must outlive an `add` that ends the backoff.
      if (cause === 'request') standing.cause = cause;
      return;
    }
    standing?.cancel();
    const cancel = clock.after(ms, () => {
      this.timers.delete(key);
      this.add(key);
    });
    this.timers.set(key, { dueMs, cause: standing?.cause === 'request' ? 'request' : cause, cancel });
  }

  private dropAll(): void {
    for (const timer of this.timers.values()) timer.cancel();
    const { line, timers, addedWhileActive, awaitingRetry, failures, addedAtMs } = this;
    for (const held of [line, timers, addedWhileActive, awaitingRetry, failures, addedAtMs]) held.clear();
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
