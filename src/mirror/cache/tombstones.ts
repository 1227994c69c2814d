import { textAt } from '../../json/value.js';
import type { CacheEvent } from '../../kube/informer/informer.js';
import { keyOf, type KubeObject, type ObjectName } from '../../kube/object.js';
import { UID_MARK } from '../mapping/names.js';

/**
 * What this process has seen of one route's sources beyond what its caches hold. An entry goes with its source, and
 * having none is always the cautious answer, so a restart may lose them all.
 */
export class Tombstones {
  private readonly departed = new Map<string, KubeObject>();
  private readonly settled = new Map<string, string | undefined>();

  /** Only a watch shows a copy's last state. A list may have missed any number of them. */
  noteCopy(source: KubeObject, { before, after, via }: CacheEvent): void {
    const last = after ?? (via === 'watch' ? before : undefined);
    if (last && (!after || after.metadata.deletionTimestamp)) this.departed.set(keyOf(source.metadata), last);
    else this.departed.delete(keyOf(source.metadata));
  }

  /** The source's copy as it was when it was deleted. */
  departedCopy({ metadata }: KubeObject): KubeObject | undefined {
    const copy = this.departed.get(keyOf(metadata));
    return textAt(copy?.metadata.annotations, UID_MARK) === metadata.uid ? copy : undefined;
  }

  /** All that can be done for this version of a source has been done. */
  noteSettled({ metadata }: KubeObject): void {
    this.settled.set(keyOf(metadata), metadata.resourceVersion);
  }

  isSettled({ metadata }: KubeObject): boolean {
    return this.settled.get(keyOf(metadata)) === metadata.resourceVersion;
  }

  forget(source: ObjectName): void {
    this.departed.delete(keyOf(source));
    this.settled.delete(keyOf(source));
  }
}
