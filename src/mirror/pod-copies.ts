// The copies of a tenant's Pods, for a caller that has no caches and no access to the tenant's cluster.
import { executeOrThrow } from '../converge/executor.js';
import type { Cluster } from '../kube/client/cluster.js';
import { hasCode, lacksPermission } from '../kube/errors.js';
import type { KubeObject } from '../kube/object.js';
import { listCopyNamespaces } from './host-namespaces/list.js';
import { hasSleepFinalizer, SLEEP_FINALIZER } from './kinds/pods/sleep.js';
import { toHostMapper, type TenantOnHost } from './mapping/mappers.js';
import { PODS } from './resources.js';

/** Lists the Pods whose marks agree with their name. A copy that was made under an earlier `naming` counts too. */
export async function listPodCopies(host: Cluster, tenant: TenantOnHost): Promise<KubeObject[]> {
  const [translating, keeping] = [toHostMapper(tenant, PODS, 'translate'), toHostMapper(tenant, PODS, 'keep')];
  const namespaces = await listCopyNamespaces(host, tenant);
  const copies: KubeObject[] = [];
  for (const namespace of namespaces) {
    const pods = await host.list(PODS, { namespace, labelSelector: translating.copySelector });
    copies.push(...pods.filter((pod) => translating.sourceOf(pod) ?? keeping.sourceOf(pod)));
  }
  return copies;
}

/** Removes the finalizers that an unfinished sleep has left. After a teardown, nothing else would remove them. */
export async function removeSleepFinalizers(host: Cluster, tenant: TenantOnHost): Promise<void> {
  const copies = await listPodCopies(host, tenant).catch((error: unknown) => {
    // A config that has Pods turned off may not list them.
    if (!lacksPermission(error)) throw error;
    return [];
  });
  // These Pods are stopping, so a resourceVersion would often conflict. A strategic merge patch needs none.
  for (const { metadata } of copies.filter(hasSleepFinalizer)) {
    const body = { metadata: { uid: metadata.uid, '$deleteFromPrimitiveList/finalizers': [SLEEP_FINALIZER] } };
    const operation = { do: 'patch', name: metadata, patch: { type: 'strategic', body } } as const;
    await executeOrThrow({ cluster: host, resource: PODS, operation }).catch((error: unknown) => {
      if (!hasCode(error, 404)) throw error;
    });
  }
}
