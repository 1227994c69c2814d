// A peer with no `namespaceSelector` means the policy's own namespace. Under `hostNamespaces`, that is neither all of the
// tenant's Pods nor its control plane, so there every peer that selects Pods names its namespaces.
import type { LabelSelector, NetworkPolicyLimits, PolicyPeer } from '../../../config/network-policy-schema.js';
import type { NameMapper } from '../../mapping/name-mapper.js';
import { NAMESPACE_NAME_LABEL } from '../../mapping/selectors.js';
import type { SyncContext } from '../../sync-context.js';

type Context = Pick<SyncContext, 'tenant' | 'mapper'>;

/** Returns the peer for Pods of the tenant. */
export function inTenantNamespaces(
  podSelector: LabelSelector | undefined,
  { namespaceSelector }: NameMapper,
): PolicyPeer {
  return namespaceSelector ? { podSelector, namespaceSelector } : { podSelector };
}

/** Returns the peer for Pods in `hostNamespace`, such as those of the tenant's API server. */
export function inHostNamespace(podSelector: LabelSelector | undefined, { tenant, mapper }: Context): PolicyPeer {
  const namespaceSelector = { matchLabels: { [NAMESPACE_NAME_LABEL]: tenant.hostNamespace } };
  return mapper.namespaceSelector ? { podSelector, namespaceSelector } : { podSelector };
}

/** A limit's peer with no `namespaceSelector` means the same Pods in both modes: the tenant's, and its control plane. */
export function limitsOnHost(limits: NetworkPolicyLimits, context: Context): NetworkPolicyLimits {
  if (!context.mapper.namespaceSelector) return limits;
  const perNamespacePeers = (peers: PolicyPeer[]): PolicyPeer[] =>
    peers.flatMap((peer) =>
      (peer.ipBlock ?? peer.namespaceSelector)
        ? [peer]
        : [inTenantNamespaces(peer.podSelector, context.mapper), inHostNamespace(peer.podSelector, context)],
    );
  return {
    ...limits,
    ingress: limits.ingress.map((rule) => ({ ...rule, from: perNamespacePeers(rule.from) })),
    egress: limits.egress.map((rule) => ({ ...rule, to: perNamespacePeers(rule.to) })),
  };
}
