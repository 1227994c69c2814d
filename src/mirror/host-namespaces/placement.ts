import type { TenantConfig } from '../../config/schema.js';
import type { SyncSpec } from '../mapping/sync-spec.js';
import { CSI_STORAGE_CAPACITIES } from '../resources.js';

/** Returns which objects of a sync spec are in each of the tenant's host namespaces, if any are. */
export function perNamespaceObjects(
  { hostNamespaces }: Pick<TenantConfig, 'hostNamespaces'>,
  { kind, mapper, from, to }: SyncSpec,
): 'sources' | 'copies' | undefined {
  if (!hostNamespaces) return undefined;
  if (to.side === 'host') return to.resource.namespaced && mapper.copyNamespace === undefined ? 'copies' : undefined;
  // The capacities of the host's storage are imported from all of its namespaces.
  const isPerNamespace = from.side === 'host' && kind.resource.namespaced && kind.resource !== CSI_STORAGE_CAPACITIES;
  return isPerNamespace && from.namespace === undefined ? 'sources' : undefined;
}
