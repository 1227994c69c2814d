import type { TenantConfig } from '../../config/schema.js';
import { METRICS_API_VERSION } from '../../kinds/metrics-api.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { fetchGroups, fetchResources } from '../../kube/discovery/api-groups.js';
import { explainError, hasCode } from '../../kube/errors.js';
import { apiVersionOf } from '../../kube/object.js';
import { isGranted, METRICS_API } from '../../mirror/optional-features.js';
import { POD_METRICS } from '../../mirror/resources.js';

/** Whether the host gives a tenant its metrics. While that is `unknown`, the API is neither registered nor removed. */
export type HostSupport = { readonly is: 'served' } | { readonly is: 'absent' | 'unknown'; readonly reason: string };

export async function hostSupportOf(host: Cluster, tenant: TenantConfig): Promise<HostSupport> {
  const notServed = { is: 'absent', reason: `the host does not serve ${METRICS_API_VERSION}` } as const;
  let support: HostSupport;
  try {
    const served = await fetchResources(host, POD_METRICS);
    if (!served.some(({ resource }) => resource.plural === POD_METRICS.plural)) return notServed;
    support = { is: 'served' };
  } catch (error) {
    // A 404 can also come from the server behind the host's APIService, so the list of API groups must confirm it.
    const isListed = async (): Promise<boolean> =>
      (await fetchGroups(host)).some((listed) => apiVersionOf(listed) === METRICS_API_VERSION);
    if (hasCode(error, 404) && !(await isListed())) return notServed;
    support = { is: 'unknown', reason: `the host's ${METRICS_API_VERSION} is unavailable: ${explainError(error)}` };
  }
  if (await isGranted(host, tenant, METRICS_API)) return support;
  return { is: 'absent', reason: 'the host does not grant the RBAC permission to get and list pods.metrics.k8s.io' };
}
