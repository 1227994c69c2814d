// Kubernetes lets a pending PersistentVolumeClaim (PVC) get a class or a volume name after its creation. vcsync sends
// both only when it creates the copy, so it tells the tenant when the copy lacks one.
import { FieldOwnership } from '../../../compare/ownership.js';
import { textAt } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { PERSISTENT_VOLUMES, STORAGE_CLASSES } from '../../resources.js';
import type { SyncContext } from '../../sync-context.js';
import { wasBound } from './binding.js';
import { classOf, staticVolumeClass, VOLUME_PURPOSE } from './claim-translation.js';
import { hostDefaultClass, isDefaultClassImport } from './default-class.js';

function lacksVolumeName(claim: KubeObject, copy: KubeObject, context: SyncContext): boolean {
  const { cache } = context;
  const name = textAt(claim, 'spec', 'volumeName');
  if (!name || name === cache.companion(VOLUME_PURPOSE).name) return false;
  // If the copy has the class of the tenant's own volumes, the host finds the volume without its name.
  const isOwnVolume = cache.counterpart(PERSISTENT_VOLUMES, { name })?.source !== undefined;
  return !isOwnVolume || classOf(copy) !== staticVolumeClass(context, classOf(claim));
}

/** Whether the copy's class came from vcsync, and not from the host's default. Without managedFields, that is assumed. */
function wasClassSent(copy: KubeObject): boolean {
  const ownership = new FieldOwnership(copy.metadata.managedFields);
  return classOf(copy) !== undefined && (!ownership.hasOurEntry || ownership.isOurs(['spec', 'storageClassName']));
}

function lacksClass(claim: KubeObject, copy: KubeObject, { cache, needs }: SyncContext): boolean {
  const name = classOf(claim);
  if (name === undefined || name === classOf(copy) || wasClassSent(copy)) return false;
  // The host fills in its default by itself. A former default is left out on purpose, with a warning of its own.
  return (
    name === '' ||
    (name !== hostDefaultClass(cache) && !isDefaultClassImport(needs.readLive(STORAGE_CLASSES, { name })))
  );
}

export function reportLateFields(claim: KubeObject, copy: KubeObject, context: SyncContext): void {
  if (claim.metadata.deletionTimestamp || wasBound(claim) || textAt(copy, 'spec', 'volumeName')) return;
  const message =
    'the PVC on the host was created without this value, and cannot get it now; delete this PVC and create it again';
  if (lacksVolumeName(claim, copy, context)) context.problems.warn('spec.volumeName', message);
  if (lacksClass(claim, copy, context)) context.problems.warn('spec.storageClassName', message);
}
