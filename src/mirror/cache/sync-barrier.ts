import type { Clock } from '../../queue/clock.js';
import type { DeletionBrake } from '../brake/deletion-brake.js';
import type { HostNamespaceCaches } from './host-namespace-caches.js';
import type { ResourceSyncer } from './resource-syncer.js';

/**
 * How long the other kinds wait for a kind that is still listing. Overwrites are safer once the brake has seen all
 * caches.
 */
const GRACE_MS = 3_000;
const CHECK_RETRY_MS = 1_000;

export interface CacheSyncBarrierOptions {
  readonly syncers: readonly ResourceSyncer[];
  readonly hostNamespaces?: HostNamespaceCaches | undefined;
  readonly brake: DeletionBrake;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  /** Called after each check by the brake, with the deferred keys, which may now be tried again. */
  readonly onOpen: (keys: readonly string[]) => void;
  readonly onError: (error: unknown) => void;
}

/** Admits the keys of a syncer only when its caches are current, and the deletion brake has checked them. */
export class CacheSyncBarrier {
  private open = new Set<ResourceSyncer>();
  private readonly deferred = new Set<string>();
  private readonly unprocessedSourceEvents = new Set<string>();
  /** Orphans that were deleted after `vcsync resume`. The cache still has them until the watch catches up. */
  private readonly deletedOrphans = new Set<string>();
  private cancelTimer: (() => void) | undefined;
  private running = false;
  private stale = false;

  constructor(private readonly options: CacheSyncBarrierOptions) {
    options.signal.addEventListener('abort', () => this.cancelTimer?.(), { once: true });
  }

  /** Whether every cache is current, and has been checked by the brake. */
  get isComplete(): boolean {
    return this.open.size === this.options.syncers.length;
  }

  /** Whether the brake has checked each of the tenant's host namespaces that can be listed. */
  get hasCheckedNamespaces(): boolean {
    return this.options.hostNamespaces?.isSeenByBrake ?? true;
  }

  /** Whether the barrier has reached its final state, unless a kind that is failing recovers. */
  get isSettled(): boolean {
    return (
      !this.running &&
      this.hasCheckedNamespaces &&
      this.options.syncers.every((syncer) => syncer.phase === 'failing' || this.open.has(syncer))
    );
  }

  admits(syncer: ResourceSyncer): boolean {
    return this.open.has(syncer);
  }

  /**
   * Deleting an orphan that only a list shows needs all caches. If a watch saw the deletion, its own kind's caches are
   * enough.
   */
  admitsDelete(key: string): boolean {
    return (this.isComplete && this.hasCheckedNamespaces) || this.unprocessedSourceEvents.has(key);
  }

  /** Keeps a key until after the brake's next check. */
  defer(key: string): void {
    this.deferred.add(key);
  }

  /** Drops a deferred key. Call it for a key that has neither a source nor a copy. */
  forget(key: string): void {
    this.deferred.delete(key);
  }

  setSourceChangeSeen(key: string, isChangeSeen: boolean): void {
    if (isChangeSeen) this.unprocessedSourceEvents.add(key);
    else this.unprocessedSourceEvents.delete(key);
  }

  noteOrphanDeleted(key: string): void {
    this.deletedOrphans.add(key);
  }

  /** Has the brake check the caches and count the orphans. If none is left, a release by `vcsync resume` ends. */
  async checkBrake(): Promise<void> {
    const { syncers, brake } = this.options;
    await brake.checkCaches(syncers, (key) => this.unprocessedSourceEvents.has(key) || this.deletedOrphans.has(key));
    if (!brake.isReleased) this.deletedOrphans.clear();
  }

  /** Call this when an informer changes its state, or when the brake in the record changes. */
  recheck(): void {
    const { syncers, hostNamespaces, clock, signal } = this.options;
    for (const syncer of syncers) if (syncer.phase !== 'watching') this.open.delete(syncer);
    if (signal.aborted) return;
    if (syncers.some((syncer) => syncer.phase === 'listing') || hostNamespaces?.isListing)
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
    const endCheck = this.options.hostNamespaces?.beginCheck();
    try {
      await this.checkBrake();
      this.open = new Set(
        current.filter((syncer) => syncer.phase === 'watching' && (!this.isStale() || this.open.has(syncer))),
      );
      endCheck?.();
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

  /** Whether an informer changed its state while the brake's check was waiting for the cluster. */
  private isStale(): boolean {
    return this.stale;
  }
}
