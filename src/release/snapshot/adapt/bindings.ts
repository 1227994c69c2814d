// Binds the snapshot's PersistentVolumeClaims (PVCs) to the volumes that the host has for them now.
import { DIGESTS_ANNOTATION } from '../../../converge/decide/comparison.js';
import { at, objectAt, textAt, withValueAt } from '../../../json/value.js';
import { isBound } from '../../../kinds/volumes.js';
import { keyOf, type KubeObject, type ObjectName } from '../../../kube/object.js';
import { BOUND_TO, boundToCopy, WAS_BOUND, wasBound } from '../../../mirror/kinds/storage/binding.js';
import { classOf, CONTROLLER_ANNOTATIONS, VOLUME_PURPOSE } from '../../../mirror/kinds/storage/claim-translation.js';
import { IMPORTED_LABEL, PURPOSE_LABEL, translatedName } from '../../../mirror/mapping/names.js';
import type { PreparedHost, RestoreInput } from './input.js';

const SNAPSHOT_GROUP = 'snapshot.storage.k8s.io';

const volumeNameOf = (claim: KubeObject | undefined): string | undefined => textAt(claim, 'spec', 'volumeName');
const placeholderNameOf = (tenant: string, claim: ObjectName): string => translatedName(tenant, claim, VOLUME_PURPOSE);

/** Whether the PVC asks for a volume that exists already, and not for one that the host provisions. */
export function selectsExistingVolume(claim: KubeObject, { manifest }: RestoreInput): boolean {
  const volumeName = volumeNameOf(claim);
  if (volumeName) return volumeName !== placeholderNameOf(manifest.tenant, claim.metadata);
  return at(claim, 'spec', 'selector') !== undefined || classOf(claim) === '';
}

/** Whether the PVC had selected an existing volume, and gets a newly provisioned one from the restore. */
function getsNewVolume(claim: KubeObject, restore: RestoreInput, { claimCopies }: PreparedHost): boolean {
  if (!selectsExistingVolume(claim, restore)) return false;
  if (restore.isClone) return true;
  const key = keyOf(claim.metadata);
  const stored = restore.manifest.volumes.find((volume) => keyOf(volume) === key);
  const copy = claimCopies.get(key);
  // The restore creates no copy for a read-only PVC, which then selects its volume again.
  return stored !== undefined && copy !== undefined && volumeNameOf(stored.copy) !== volumeNameOf(copy);
}

/** Returns a PVC's annotations without those that Kubernetes and the syncer add when it is bound. */
export function annotationsWithoutBinding(claim: KubeObject | undefined): Record<string, string> {
  const isAboutBinding = (key: string): boolean =>
    CONTROLLER_ANNOTATIONS.test(key) || key === WAS_BOUND || key === BOUND_TO;
  return Object.fromEntries(Object.entries(claim?.metadata.annotations ?? {}).filter(([key]) => !isAboutBinding(key)));
}

/** Returns the PVC as a pending one. The syncer binds it to a new placeholder volume once its copy is bound. */
function unbound(claim: KubeObject): KubeObject {
  const { volumeName, selector, storageClassName, dataSource, dataSourceRef, ...spec } = objectAt(claim, 'spec');
  const metadata = { ...claim.metadata, annotations: annotationsWithoutBinding(claim) };
  return { ...claim, metadata, spec, status: { phase: 'Pending' } };
}

/** A new copy must not be filled from a source a second time, and a clone has none of the VolumeSnapshots. */
function withoutUsedDataSource(claim: KubeObject, isClone: boolean, copy: KubeObject | undefined): KubeObject {
  const { dataSource, dataSourceRef, ...spec } = objectAt(claim, 'spec');
  const isFromSnapshot = at(dataSourceRef ?? dataSource, 'apiGroup') === SNAPSHOT_GROUP;
  return !copy && (wasBound(claim) || (isClone && isFromSnapshot)) ? { ...claim, spec } : claim;
}

export function adaptClaim(claim: KubeObject, restore: RestoreInput, prepared: PreparedHost): KubeObject {
  if (getsNewVolume(claim, restore, prepared)) return unbound(claim);
  const { tenant, claimCopies } = prepared;
  const copy = claimCopies.get(keyOf(claim.metadata));
  const hasPlaceholder = volumeNameOf(claim) !== undefined && !selectsExistingVolume(claim, restore);
  const volumeName = hasPlaceholder ? placeholderNameOf(tenant, claim.metadata) : volumeNameOf(claim);
  // Without these annotations, the syncer accepts whichever volume the copy gets, and reports no loss.
  const { [WAS_BOUND]: bound, [BOUND_TO]: boundTo, ...others } = claim.metadata.annotations ?? {};
  const binding = bound && copy && isBound(copy) && { [WAS_BOUND]: bound, [BOUND_TO]: boundToCopy(tenant, copy) };
  const adapted = withValueAt(withoutUsedDataSource(claim, restore.isClone, copy), ['spec', 'volumeName'], volumeName);
  return { ...adapted, metadata: { ...claim.metadata, annotations: { ...others, ...binding } } };
}

/** Renames a placeholder volume, whose name depends on the tenant's name. Its reclaim policy is kept. */
function renamedPlaceholder(volume: KubeObject, claim: ObjectName, tenant: string): KubeObject {
  const name = placeholderNameOf(tenant, claim);
  if (name === volume.metadata.name) return volume;
  const { [DIGESTS_ANNOTATION]: digests, ...annotations } = volume.metadata.annotations ?? {};
  const labels = { ...volume.metadata.labels, [IMPORTED_LABEL]: tenant };
  const renamed = { ...volume, metadata: { ...volume.metadata, name, labels, annotations } };
  return withValueAt(renamed, ['spec', 'csi', 'volumeHandle'], name);
}

/** Any volume but a placeholder names real storage, which a clone would share with its original. */
export function adaptVolume(volume: KubeObject, restore: RestoreInput, prepared: PreparedHost): KubeObject | undefined {
  const claimRef = at(volume, 'spec', 'claimRef');
  const claimName = { namespace: textAt(claimRef, 'namespace'), name: textAt(claimRef, 'name') ?? '' };
  const { labels = {} } = volume.metadata;
  if (labels[PURPOSE_LABEL] === VOLUME_PURPOSE && labels[IMPORTED_LABEL] === restore.manifest.tenant)
    return renamedPlaceholder(volume, claimName, prepared.tenant);
  const claim = restore.index.claims.get(keyOf(claimName));
  const isReplaced = claim && volumeNameOf(claim) === volume.metadata.name && getsNewVolume(claim, restore, prepared);
  return restore.isClone || isReplaced ? undefined : volume;
}
