import { at, listAt } from '../../../json/value.js';
import { matchesLabels } from '../../../kinds/label-selector.js';
import type { StringMap } from '../../../kube/object.js';
import { NETWORK_POLICIES } from '../../resources.js';
import type { SyncContext } from '../../sync-context.js';

/** By policy type. The host's policies select by these keys, so they are a stored format. */
const POLICY_LABELS = { Ingress: 'vcsync.io/ingress-policy', Egress: 'vcsync.io/egress-policy' };

/**
 * Returns a label for each direction in which one of the tenant's NetworkPolicies selects the Pod. The label takes the
 * copy out of the host's allow rules. It follows the tenant's policy and not its copy, so a Pod whose policy has not
 * reached the host yet, or is refused there, gets no traffic.
 */
export function networkPolicyLabels({ source: pod, tenant, cache }: SyncContext): StringMap {
  if (!tenant.isolation.networkPolicy || !cache.mapperOf(NETWORK_POLICIES)) return {};
  cache.dependOnAll(NETWORK_POLICIES);
  const types = cache
    .counterpartsInNamespace(NETWORK_POLICIES, pod.metadata.namespace)
    .filter(({ source }) => matchesLabels(at(source, 'spec', 'podSelector'), pod.metadata.labels))
    .flatMap(({ source }) => listAt(source, 'spec', 'policyTypes'));
  return Object.fromEntries(
    Object.entries(POLICY_LABELS).flatMap(([type, label]) => (types.includes(type) ? [[label, 'tenant']] : [])),
  );
}
