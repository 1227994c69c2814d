import { equal } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import type { CopyAction } from '../lifecycle/lifecycle.js';
import { lifecycleOf } from '../lifecycle/lifecycles.js';
import { translate } from '../mapping/translate.js';
import type { Snapshot } from '../snapshot.js';
import { Untranslatable } from '../untranslatable.js';
import { Collector } from './collector.js';

/** The caches may have changed since the plan. For example, a Pod's copy may have been created meanwhile. */
function isOrphanDeleteBlocked(snapshot: Snapshot): boolean {
  const collected = new Collector(snapshot);
  lifecycleOf(snapshot.syncSpec).planOrphan(snapshot, collected, collected.cache);
  return collected.waitsFor !== undefined;
}

/** Whether a planned delete of the copy is still right, now that the source has been read live. */
export function isDeleteStillRight(
  snapshot: Snapshot,
  planned: { readonly action: CopyAction | undefined; readonly wanted: KubeObject | undefined },
  liveSource: KubeObject | undefined,
): boolean {
  const { source, syncSpec } = snapshot;
  if (source && planned.action?.do !== 'sync') return liveSource?.metadata.uid === source.metadata.uid;
  if (!liveSource) return planned.wanted === undefined && (source !== undefined || !isOrphanDeleteBlocked(snapshot));
  const collected = new Collector({ ...snapshot, source: liveSource });
  try {
    const translation = translate(syncSpec, collected.contextFor(liveSource));
    return !collected.isIncomplete && equal(translation?.compared, planned.wanted);
  } catch (error) {
    if (error instanceof Untranslatable) return false;
    throw error;
  }
}
