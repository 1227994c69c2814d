import type { CacheEvent } from '../../kube/informer/informer.js';
import { keyOf, type KubeObject, type ObjectName } from '../../kube/object.js';
import { UID_MARK } from '../mapping/names.js';

/**
 * Keeps the last state of each deleted copy whose source still exists. A restart loses these, and a Pod that may have
 * run is then not run again.
 */
export class Tombstones {
  private readonly bySource = new Map<string, KubeObject>();

  /** Only a watch shows a copy's last state. A list may have missed any number of changes. */
  noteCopyEvent(source: KubeObject, { before, after, via }: CacheEvent): void {
    const last = after ?? (via === 'watch' ? before : undefined);
    if (last && (!after || after.metadata.deletionTimestamp)) this.bySource.set(keyOf(source.metadata), last);
    else this.forget(source.metadata);
  }

  deletedCopyOf({ metadata }: KubeObject): KubeObject | undefined {
    const copy = this.bySource.get(keyOf(metadata));
    return copy?.metadata.annotations?.[UID_MARK] === metadata.uid ? copy : undefined;
  }

  forget(source: ObjectName): void {
    this.bySource.delete(keyOf(source));
  }
}
