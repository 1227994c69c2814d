import { parsePath, valuesAt } from '../../../json/path.js';
import { at, objectAt, textAt } from '../../../json/value.js';
import { isBound, sizeOf } from '../../../kinds/volumes.js';
import type { KubeObject } from '../../../kube/object.js';
import type { Companion } from '../../kind.js';
import { RETAINED_MARK } from '../../mapping/names.js';
import { PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES } from '../../resources.js';
import type { SyncContext } from '../../sync-context.js';
import { statusWrite } from '../write-builders.js';
import { classOf, VOLUME_PURPOSE } from './claim-translation.js';

const DRIVER = 'vcsync.io';
const RECLAIM_POLICY = parsePath('spec.persistentVolumeReclaimPolicy');

const wasRetained = (copy: KubeObject | undefined): boolean => at(copy?.metadata.annotations, RETAINED_MARK) === 'true';

/**
 * Whether the host's PVC is kept after the tenant's is deleted. The policy may have just changed, so it is read live.
 */
export function isRetained({ copy, cache, needs }: SyncContext): boolean {
  const volume = needs.readLive(PERSISTENT_VOLUMES, { name: cache.companion(VOLUME_PURPOSE).name });
  return volume ? valuesAt(volume, RECLAIM_POLICY).includes('Retain') : wasRetained(copy);
}

function translate(volume: KubeObject, { source: claim, copy: live, cache }: SyncContext): KubeObject | undefined {
  const { namespace, name, uid } = claim.metadata;
  if ((textAt(claim, 'spec', 'volumeName') ?? volume.metadata.name) !== volume.metadata.name) return undefined;
  const hostClaim = cache.counterpart(PERSISTENT_VOLUME_CLAIMS, claim.metadata)?.copy;
  const capacity =
    hostClaim && isBound(hostClaim) && !hostClaim.metadata.deletionTimestamp
      ? (at(hostClaim, 'status', 'capacity') ?? { storage: sizeOf(hostClaim) })
      : at(live, 'spec', 'capacity');
  if (capacity === undefined) return undefined;
  const { accessModes, volumeMode } = objectAt(claim, 'spec');
  return {
    ...volume,
    // With this annotation, the tenant's controller leaves the deletion of a released volume to us.
    metadata: { ...volume.metadata, annotations: { 'pv.kubernetes.io/provisioned-by': DRIVER } },
    spec: {
      capacity,
      accessModes,
      volumeMode,
      storageClassName: classOf(claim),
      persistentVolumeReclaimPolicy: wasRetained(hostClaim) ? 'Retain' : 'Delete',
      claimRef: { apiVersion: 'v1', kind: PERSISTENT_VOLUME_CLAIMS.kind, namespace, name, uid },
      csi: { driver: DRIVER, volumeHandle: volume.metadata.name },
    },
  };
}

/**
 * The PersistentVolume that the tenant's PVC is bound to. It reveals nothing about the host's volume, and deleting it
 * deletes no data. The tenant can change its reclaim policy, which decides whether the host's PVC is deleted with the
 * tenant's.
 */
export const placeholderVolume: Companion = {
  purpose: VOLUME_PURPOSE,
  on: 'virtual',
  resource: PERSISTENT_VOLUMES,
  fields: { hostOwned: [RECLAIM_POLICY] },
  translate,
  updateCopy: (_claim, volume) => [statusWrite('copy', volume, { ...objectAt(volume, 'status'), phase: 'Bound' })],
};
