import { splitTargetKey } from '../../converge/target.js';
import { nameOfKey, type ObjectName } from '../../kube/object.js';
import type { Clock } from '../../queue/clock.js';
import type { ResourceSyncer } from './resource-syncer.js';
import type { ResourceSyncers } from './resource-syncers.js';
import { isEqualExceptStatus, type ObjectPair } from './status-only.js';

interface Planned {
  readonly versions: string;
  readonly dueMs: number | undefined;
  /** The cached source and copy, if the copy was in sync. */
  readonly inSyncPair: ObjectPair | undefined;
}

/** How a pass has ended, if it has left nothing to do. */
interface CompletePass {
  /** The source and the object at the copy's name, after the pass's writes. */
  readonly afterWrites: ObjectPair;
  /** The source and the copy that the last plan was made from, if it found the copy in sync. */
  readonly inSyncPair: ObjectPair | undefined;
  readonly requeueAfterMs: number | undefined;
}

/**
 * Remembers the versions of each source and copy at the end of its last pass. Our own writes come back as watch events,
 * and these versions identify such events, so that they cause no further plan.
 */
export class PlannedVersions {
  private readonly planned = new Map<string, Planned>();
  /** Keys that must be planned whatever their versions are. */
  private readonly forced = new Set<string>();

  constructor(
    private readonly syncers: ResourceSyncers,
    private readonly clock: Clock,
  ) {}

  force(key: string): void {
    this.forced.add(key);
  }

  /** Returns a result for the queue if the source, the copy and their dependencies are as the last pass left them. */
  upToDate(key: string): { readonly requeueAfterMs: number | undefined } | undefined {
    const planned = this.planned.get(key);
    if (!planned || this.forced.has(key) || this.syncers.dependencies.hasChanged(key)) return undefined;
    const { resource, objectKey } = splitTargetKey(key);
    const syncer = this.syncers.get(resource);
    if (!syncer || planned.versions !== this.syncers.cachedVersions(syncer, nameOfKey(objectKey))) return undefined;
    const requeueAfterMs = planned.dueMs === undefined ? undefined : planned.dueMs - this.clock.nowMs();
    return requeueAfterMs === undefined || requeueAfterMs > 0 ? { requeueAfterMs } : undefined;
  }

  /** The source and the copy as the last pass left them, if the copy was in sync and the key has not been forced. */
  inSyncPair(key: string): ObjectPair | undefined {
    return this.forced.has(key) ? undefined : this.planned.get(key)?.inSyncPair;
  }

  /** Call this when a pass begins. Unless the pass ends with `remember`, the key is planned the next time too. */
  forget(key: string): void {
    this.planned.delete(key);
    this.forced.delete(key);
  }

  remember(syncer: ResourceSyncer, name: ObjectName, { afterWrites, inSyncPair, requeueAfterMs }: CompletePass): void {
    this.planned.set(syncer.keyOf(name), {
      versions: syncer.versionsOf(afterWrites.source, afterWrites.copy),
      dueMs: requeueAfterMs === undefined ? undefined : this.clock.nowMs() + requeueAfterMs,
      inSyncPair: inSyncPair && this.cachedPairIfEqual(inSyncPair, syncer, name),
    });
  }

  /** The cached objects are kept instead of those of the pass, so that each is in memory only once. */
  private cachedPairIfEqual(inSyncPair: ObjectPair, syncer: ResourceSyncer, name: ObjectName): ObjectPair | undefined {
    if (!syncer.syncSpec.kind.translationIgnoresStatus) return undefined;
    const cached = { source: syncer.cachedSource(name), copy: this.syncers.copyOf(syncer, name) };
    return isEqualExceptStatus(inSyncPair, cached) ? cached : undefined;
  }
}
