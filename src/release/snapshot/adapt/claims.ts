import type { KubeObject } from '../../../kube/object.js';
import { listHostNamespaces } from '../../../mirror/host-namespaces/list.js';
import { toHostMapper } from '../../../mirror/mapping/mappers.js';
import { PERSISTENT_VOLUME_CLAIMS } from '../../../mirror/resources.js';
import type { SnapshotContext } from '../context.js';
import type { ClaimName } from '../format.js';

/**
 * Lists the tenant's PersistentVolumeClaims (PVCs) on the host, with those that are kept without a source and those
 * that are terminating. It needs neither the config nor the tenant's API.
 */
export async function listClaimCopies({
  release: { host },
  tenant,
}: Pick<SnapshotContext, 'release' | 'tenant'>): Promise<(ClaimName & { copy: KubeObject })[]> {
  const translating = toHostMapper(tenant, PERSISTENT_VOLUME_CLAIMS, 'translate');
  const keeping = toHostMapper(tenant, PERSISTENT_VOLUME_CLAIMS, 'keep');
  const namespaces = tenant.hostNamespaces
    ? (await listHostNamespaces(host, tenant)).map(({ metadata }) => metadata.name)
    : [tenant.hostNamespace];
  const found: (ClaimName & { copy: KubeObject })[] = [];
  for (const namespace of namespaces) {
    const labelSelector = translating.copySelector;
    for (const copy of await host.list(PERSISTENT_VOLUME_CLAIMS, { namespace, labelSelector })) {
      const source = translating.sourceOf(copy) ?? keeping.sourceOf(copy);
      if (source?.namespace) found.push({ namespace: source.namespace, name: source.name, copy });
    }
  }
  return found;
}
