import { fromHostOptionsSchema } from '../../config/mirror-schema.js';
import type { TenantConfig } from '../../config/schema.js';
import type { Resource } from '../../kube/object.js';
import { findKindBySpelling } from '../../mirror/kinds/resource-spellings.js';
import { DEFAULT_CLASS_PURPOSE, defaultStorageClass, shownFields } from '../../mirror/kinds/storage/default-class.js';
import { syncSpecFromHost, type SyncSpec } from '../../mirror/mapping/sync-spec.js';
import { DEFAULT_STORAGE_CLASS } from '../../mirror/optional-features.js';
import { PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES } from '../../mirror/resources.js';

/**
 * Returns the sync spec that imports the host's default StorageClass, if the config calls for it. It is left out if the
 * tenant mirrors PersistentVolumes: a PVC with no class would get the default, and not bind to a volume with no class.
 */
export function defaultClassSyncSpecs(tenant: TenantConfig, toHost: readonly SyncSpec[]): SyncSpec[] {
  const mirrors = (resource: Resource): boolean => toHost.some(({ kind }) => kind.resource === resource);
  const isListed = Object.keys(tenant.fromHost).some((spelling) => findKindBySpelling([defaultStorageClass], spelling));
  if (tenant.preset !== 'workloads' || isListed || !mirrors(PERSISTENT_VOLUME_CLAIMS) || mirrors(PERSISTENT_VOLUMES))
    return [];
  const mapping = { purpose: DEFAULT_CLASS_PURPOSE };
  const syncSpec = syncSpecFromHost(tenant, defaultStorageClass, fromHostOptionsSchema.parse({}), mapping);
  return [{ ...syncSpec, isDerived: true, reduceSource: shownFields, optional: { feature: DEFAULT_STORAGE_CLASS } }];
}
