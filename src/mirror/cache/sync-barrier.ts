import type { Clock } from '../../queue/clock.js';
import type { DeletionBrake } from '../brake/deletion-brake.js';
import type { ResourceSyncer } from './resource-syncer.js';

/** How long a kind that is still listing holds up the others. Their overwrites are safer after a full census. */
const GRACE_MS = 3_000;
const CHECK_RETRY_MS = 1_000;

export interface CacheSyncBarrierOptions {
  readonly syncers: readonly ResourceSyncer[];
  readonly brake: DeletionBrake;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  /** A census is over, and these keys may be tried again. */
  readonly onOpen: (keys: readonly string[]) => void;
  readonly onError: (error: unknown) => void;
}

/** Lets work through only where the caches are current, and only once the brake has seen them. */
export class CacheSyncBarrier {
  private open = new Set<ResourceSyncer>();
  private readonly deferred = new Set<string>();
  private readonly seenSourceChanges = new Set<string>();
  /** Orphans deleted under the operator's consent. The cache shows them until the watch has caught up. */
  private readonly deletedOrphans = new Set<string>();
  private cancelTimer: (() => void) | undefined;
  private running = false;
  private stale = false;

  constructor(private readonly options: CacheSyncBarrierOptions) {
    options.signal.addEventListener('abort', () => this.cancelTimer?.(), { once: true });
  }

  /** Whether every cache is current and counted. */
  get isComplete(): boolean {
    return this.open.size === this.options.syncers.length;
  }

  /** Whether the gate will change no more unless a failing kind recovers. */
  get isSettled(): boolean {
    return !this.running && this.options.syncers.every((syncer) => syncer.phase === 'failing' || this.open.has(syncer));
  }

  admits(syncer: ResourceSyncer): boolean {
    return this.open.has(syncer);
  }

  /** An orphan that only a list shows needs every cache. A deletion that a watch saw needs only its own kind's. */
  admitsDelete(key: string): boolean {
    return this.isComplete || this.seenSourceChanges.has(key);
  }

  /** Keeps a key for after the next census. */
  defer(key: string): void {
    this.deferred.add(key);
  }

  /** For a key that has neither a source nor a copy. */
  forget(key: string): void {
    this.deferred.delete(key);
  }

  setSourceChangeSeen(key: string, isChangeSeen: boolean): void {
    if (isChangeSeen) this.seenSourceChanges.add(key);
    else this.seenSourceChanges.delete(key);
  }

  noteOrphanDeleted(key: string): void {
    this.deletedOrphans.add(key);
  }

  /** Lets the brake count the orphans. With none left, that ends the operator's consent. */
  async checkBrake(): Promise<void> {
    const { syncers, brake } = this.options;
    await brake.checkCaches(syncers, (key) => this.seenSourceChanges.has(key) || this.deletedOrphans.has(key));
    if (!brake.isReleased) this.deletedOrphans.clear();
  }

  /** Call when a cache changes its state, or the record its brake. */
  recheck(): void {
    const { syncers, clock, signal } = this.options;
    for (const syncer of syncers) if (syncer.phase !== 'watching') this.open.delete(syncer);
    if (signal.aborted) return;
    if (syncers.some((syncer) => syncer.phase === 'listing'))
      this.cancelTimer ??= clock.after(GRACE_MS, () => void this.checkAndOpen());
    else void this.checkAndOpen();
  }

  private async checkAndOpen(): Promise<void> {
    const { syncers, brake, clock, signal, onOpen, onError } = this.options;
    this.cancelTimer?.();
    this.cancelTimer = undefined;
    this.stale = this.running;
    if (this.running) return;
    this.running = true;
    const current = brake.awaitsFirstList(syncers) ? [] : syncers.filter((syncer) => syncer.phase === 'watching');
    try {
      await this.checkBrake();
      this.open = new Set(
        current.filter((syncer) => syncer.phase === 'watching' && (!this.isStale() || this.open.has(syncer))),
      );
      const keys = [...this.deferred];
      this.deferred.clear();
      this.running = false;
      onOpen(keys);
      if (this.isStale()) this.recheck();
    } catch (error) {
      this.running = false;
      if (signal.aborted) return;
      onError(error);
      this.cancelTimer ??= clock.after(CHECK_RETRY_MS, () => void this.checkAndOpen());
    }
  }

  /** Whether a cache changed its state while the census waited for the cluster. */
  private isStale(): boolean {
    return this.stale;
  }
}
