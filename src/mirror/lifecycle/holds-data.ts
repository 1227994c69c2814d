// For PersistentVolumeClaims (PVCs) and PersistentVolumes. A copy is deleted only when our finalizer has seen its source
// being deleted. A PVC that has had a volume never gets a second copy, since that would be a new, empty volume.
import { problem } from '../../converge/decide/problems.js';
import { withValueAt } from '../../json/value.js';
import { selects } from '../../kube/selector.js';
import type { KubeObject } from '../../kube/object.js';
import { wasBound } from '../kinds/storage/binding.js';
import { isRetained } from '../kinds/storage/placeholder-volume.js';
import { finalizerOf, RETAINED_MARK } from '../mapping/names.js';
import { PERSISTENT_VOLUME_CLAIMS } from '../resources.js';
import { hasStaleCopy, type Snapshot } from '../snapshot.js';
import type { PlanRequests, SyncContext } from '../sync-context.js';
import { COPY_LABEL, type Write } from '../write.js';
import type { Lifecycle, LifecyclePlan } from './lifecycle.js';

/**
 * The finalizers that do not delay the copy's deletion: vcsync's, the garbage collector's, and the protection
 * finalizers, which the host also puts on a copy while it is in use.
 */
const IGNORED_FINALIZER = /\.vcsync\.io\/copy$|^(foregroundDeletion|orphan|kubernetes\.io\/pvc?-protection)$/;
const RETENTION_LABEL = 'its retention';
const WATCH_POLL_MS = 100;

const isClaim = ({ kind }: KubeObject): boolean => kind === PERSISTENT_VOLUME_CLAIMS.kind;

function hasOurFinalizer({ source, tenant }: SyncContext): boolean {
  return source.metadata.finalizers?.includes(finalizerOf(tenant.name)) === true;
}

function setFinalizer(tenant: string, source: KubeObject, isWanted: boolean): Write {
  const ours = finalizerOf(tenant);
  const present = source.metadata.finalizers ?? [];
  const finalizers = isWanted ? [...new Set([...present, ours])] : present.filter((one) => one !== ours);
  const next = { ...source, metadata: { ...source.metadata, finalizers } };
  return { on: 'source', label: 'our finalizer', do: 'update', object: source, next };
}

/** Marks the copy as retained, so that deleting a later PVC of this name does not delete the data. */
function markRetained(copy: KubeObject): Write {
  const next = withValueAt(copy, ['metadata', 'annotations', RETAINED_MARK], 'true');
  return { on: 'copy', label: RETENTION_LABEL, do: 'update', object: copy, next };
}

function describeLoss({ source, tenant, history }: SyncContext): string {
  const former = history.formerTenants.find((name) => source.metadata.finalizers?.includes(finalizerOf(name)));
  return former
    ? `it was bound for the tenant ${former}, and the tenant ${tenant.name} has no PVC for it on the host; to get a new, empty volume, ` +
        `remove its finalizer ${finalizerOf(former)}, delete it and create it again`
    : 'the PVC on the host was deleted, and its data may be gone; no empty volume takes its place until you delete this PVC and create it again';
}

function planDeletion(context: SyncContext, snapshot: Snapshot): LifecyclePlan {
  const { source, copy, tenant } = context;
  if (!hasOurFinalizer(context)) return { action: { do: 'keep' } };
  // Another finalizer may still need the data, as for a last backup.
  const other = source.metadata.finalizers?.find((one) => !IGNORED_FINALIZER.test(one));
  if (other && copy && !copy.metadata.deletionTimestamp) {
    const message = `the copy is kept until the finalizer ${other} is removed`;
    return { action: { do: 'keep', problem: problem('kept', other, [], message) } };
  }
  const release = { ...setFinalizer(tenant.name, source, false), after: [COPY_LABEL, RETENTION_LABEL] };
  // A copy that was made for an earlier source does not hold this source's data.
  if (hasStaleCopy(snapshot)) return { action: { do: 'keep' }, writesAfter: [release] };
  if (isClaim(source) && isRetained(context))
    return { action: { do: 'keep' }, writesAfter: [copy && markRetained(copy), release] };
  return { action: { do: 'delete' }, writesAfter: [release] };
}

function plan(context: SyncContext, snapshot: Snapshot): LifecyclePlan {
  const { source, copy, tenant, history, needs } = context;
  if (source.metadata.deletionTimestamp) return planDeletion(context, snapshot);
  const isCopyGone = !copy || copy.metadata.deletionTimestamp !== undefined;
  if (isCopyGone && wasBound(source)) {
    const lost = problem('refused', `lost ${source.metadata.uid ?? ''}`, [], describeLoss(context));
    return { action: { do: 'keep', problem: lost } };
  }
  const { createHeldReason } = snapshot.brake;
  if (isClaim(source) && !copy && createHeldReason !== undefined)
    return { action: { do: 'keep', problem: problem('held', 'create', [], createHeldReason) } };
  if (isClaim(source) && history.isDeletionUnseen) needs.waitFor('its copy has just been deleted', WATCH_POLL_MS);
  // The finalizer is added before the copy is created, so that no deletion of the source can go unseen.
  return {
    action: { do: 'sync', isIrreplaceable: isClaim(source) },
    writesBefore: [setFinalizer(tenant.name, source, true)],
  };
}

function planOrphan({ copy, name, tenant, syncSpec }: Snapshot, needs: PlanRequests): LifecyclePlan {
  // A source that the selector no longer matches still exists, and our finalizer must not hold up its deletion.
  const live = needs.readLive(syncSpec.kind.resource, name);
  const isDeselected = live && !selects({ labelSelector: syncSpec.from.labelSelector }, live);
  const writesAfter = [isDeselected ? setFinalizer(tenant.name, live, false) : undefined];
  if (!copy || copy.metadata.deletionTimestamp) return { action: { do: 'keep' }, writesAfter };
  const message =
    'its source was retained, or disappeared without vcsync seeing the deletion, so the copy is kept; a new source of the same name will use it; if the data is not needed, delete the copy on the host';
  return { action: { do: 'keep', problem: problem('kept', copy.metadata.uid ?? '', [], message) }, writesAfter };
}

export const holdsData: Lifecycle = {
  plan,
  planOrphan,
  // A copy whose create got no answer may be in no cache yet.
  needsLiveRead: (context) =>
    context.source.metadata.deletionTimestamp ? hasOurFinalizer(context) : !context.copy && wasBound(context.source),
};
